apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: hydra
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  parameters:
    - {name: optimizer.lr, float: {low: 1e-5, high: 1e-1, log: true}}
    - {name: model.layers, choice: [[64], [64, 32], [128, 64, 32]]}
    - {name: data.batch_size, choice: [null, 32]}
    - {name: data.scale, choice: [true, false]}
  resource: {unit: epoch, max: 9}
  budget: {trials: 12}
  parallelism: 2
  sampler: {auto: {}}
  scheduler: {auto: {}}
  template:
    spec:
      containers:
        - name: train
          image: tunefork-arguments:0.1.0
          command: [python, with_hydra.py]
          args:
            - optimizer.lr=${params.optimizer.lr}
            - model.layers=${params.model.layers}
            - data.batch_size=${params.data.batch_size:json}
            - data.scale=${params.data.scale}
            # Hydra names its folder after the time, which parallel trials may share.
            - hydra.run.dir=/tmp/${study.name}/${trial.number}
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
