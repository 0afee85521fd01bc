apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: argparse
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  parameters:
    - {name: lr, float: {low: 1e-5, high: 1e-1, log: true}}
    - {name: layers, choice: [[64], [64, 32], [128, 64, 32]]}
    - {name: batch-size, choice: [null, 32]}
    - {name: scale, choice: [true, false]}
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
          command: [python, with_argparse.py]
          args:
            - --lr=${params.lr}
            - --layers
            - ${params.layers}
            - --batch-size=${params.batch-size}
            - ${flag.scale}
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
