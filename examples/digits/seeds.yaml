apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: digits-seeds
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  parameters:
    - {name: lr, float: {low: 1e-4, high: 1e-1, log: true}}
  resource: {unit: epoch, max: 27}
  budget: {trials: 8}
  parallelism: 3
  seeds: 3        # A trial's score is the mean of three runs.
  confirmTop: 2   # The best two then run again on fresh seeds, so that luck does not win.
  template:
    spec:
      containers:
        - name: train
          image: tunefork-digits:0.1.0
          command: [python, train.py]
          args:
            - --lr=${params.lr}
            - --seed=${trial.seed}
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
