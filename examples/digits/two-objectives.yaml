apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: digits-two-objectives
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
    - {metric: weights, direction: minimize}
  parameters:
    - {name: lr, float: {low: 1e-4, high: 1e-1, log: true}}
    - {name: units, int: {low: 2, high: 256, log: true}}
  resource: {unit: epoch, max: 27}
  budget: {trials: 20}
  parallelism: 2
  sampler: {auto: {}}
  template:
    spec:
      containers:
        - name: train
          image: tunefork-digits:0.1.0
          command: [python, train.py]
          args:
            - --lr=${params.lr}
            - --units=${params.units}
            - --seed=${trial.seed}
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
