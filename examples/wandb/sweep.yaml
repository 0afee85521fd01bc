name: digits-sweep
program: train.py
method: bayes
metric: {name: val/accuracy, goal: maximize}
run_cap: 10
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  epochs: {value: 27}
  layers: {values: [[32], [64, 32]]}
  optimizer:
    parameters:
      name: {values: [adam, sgd]}
      lr: {distribution: log_uniform_values, min: 1e-4, max: 1e-1}
