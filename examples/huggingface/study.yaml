apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: huggingface
spec:
  objectives:
    - {metric: eval_loss, direction: minimize}
  parameters:
    - {name: lr, float: {low: 1e-5, high: 1e-3, log: true}}
    - {name: decay, float: {low: 1e-3, high: 0.3, log: true}}
  resource: {unit: epoch, max: 4}
  budget: {trials: 6}
  scheduler: {asha: {}}
  checkpoints: {size: 5Gi}
  template:
    spec:
      containers:
        - name: train
          image: tunefork-huggingface:0.1.0
          command: [python, train.py]
          args:
            - --lr=${params.lr}
            - --weight-decay=${params.decay}
            - --seed=${trial.seed}
