apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  name: pytorch
spec:
  objectives:
    - {metric: val_loss, direction: minimize}
  parameters:
    - {name: lr, float: {low: 1e-4, high: 0.3, log: true}}
  resource: {unit: epoch, max: 9}
  budget: {trials: 8}
  scheduler: {pbt: {interval: 3, population: 4}}
  checkpoints: {size: 1Gi}
  reusePods: true
  template:
    spec:
      containers:
        - name: train
          image: tunefork-pytorch:0.1.0
          command: [python, train.py]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      # Data loaders pass their batches through /dev/shm, which is otherwise only 64 MiB.
      volumes:
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
