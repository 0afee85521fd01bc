apiVersion: tunefork.dev/v1alpha1
kind: Study
metadata:
  creationTimestamp: '2027-01-05T19:38:42Z'
  generation: 1
  name: stored
  namespace: test-34ed18fa
  resourceVersion: '3597'
  uid: 944ba4ef-af64-46b7-9d23-f59e633e2427
spec:
  budget:
    duration: 2h
    failures: 3
    gpuHours: 10
    steps: 500
    trials: 4
  checkpoints:
    claimName: models
    interval: 5m
  constraints:
  - max: 20
    metric: size
    min: 0
  enqueue:
  - optimizer: adam
    width: 32
    x: 0.5
  objectives:
  - direction: minimize
    metric: loss
    score: last
    target: -1
  parallelism: 1
  parameters:
  - float:
      high: 1
      log: true
      low: 0.1
      mutable: false
      open:
        low: 0.01
    name: x
  - int:
      high: 64
      low: 16
      mutable: true
      step: 16
    name: width
  - choice:
    - adam
    - sgd
    name: optimizer
  - float:
      high: 0.9
      low: 0
      step: 0.1
    name: momentum
    when:
      optimizer:
      - sgd
  resource:
    max: 8
    unit: epoch
  reusePods: true
  sampler:
    tpe:
      startupTrials: 3
  scheduler:
    asha:
      minSteps: 2
      promote: true
      reduction: 2
  seed: 7
  suspend: false
  template:
    spec:
      containers:
      - command:
        - python
        - /trainer/train.py
        - tidy
        env:
        - name: RUN
          value: ${trial.number}-${trial.seed}
        image: localhost/python:local
        name: train
        resources:
          limits:
            nvidia.com/gpu: 1
        volumeMounts:
        - mountPath: /trainer
          name: trainer
      volumes:
      - configMap:
          name: trainer
        name: trainer
  trainer: train
  trialTimeout: 1h
status:
  best:
    checkpoint: 944ba4ef-af64-46b7-9d23-f59e633e2427/run-5.1
    number: 0
    params:
      optimizer: adam
      width: 32
      x: 0.5
    parent: null
    state: Completed
    step: 8
    values:
      accuracy: 0.75
      loss: 0.2625
      size: 5
      warmup_seconds: 3.5
  bestValue: 0.2625
  claimName: models
  conditions:
  - lastTransitionTime: '2027-01-05T19:39:02Z'
    message: budget.trials is spent
    observedGeneration: 1
    reason: BudgetSpent
    status: 'True'
    type: Complete
  - lastTransitionTime: '2027-01-05T19:38:43Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'False'
    type: Failed
  - lastTransitionTime: '2027-01-05T19:38:43Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'False'
    type: Suspended
  - lastTransitionTime: '2027-01-05T19:38:43Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'False'
    type: Waiting
  - lastTransitionTime: '2027-01-05T19:38:43Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'False'
    type: Degraded
  gpuHours: 0.001
  leaderboard:
  - checkpoint: 944ba4ef-af64-46b7-9d23-f59e633e2427/run-5.1
    number: 0
    params:
      optimizer: adam
      width: 32
      x: 0.5
    parent: null
    state: Completed
    step: 8
    values:
      accuracy: 0.75
      loss: 0.2625
      size: 5
      warmup_seconds: 3.5
  - checkpoint: 944ba4ef-af64-46b7-9d23-f59e633e2427/run-6.1
    message: 0.1313 at epoch 4 ranked 2 of 2, feasible trials first, and the top 1 go on
    number: 2
    params:
      momentum: 0.3
      optimizer: sgd
      width: 16
      x: 0.13436622239486093
    parent: null
    reason: Scheduler
    state: Paused
    step: 4
    values:
      accuracy: 0.4664
      loss: 0.1313
      size: 0.6718
      warmup_seconds: 3.1344
  - checkpoint: 944ba4ef-af64-46b7-9d23-f59e633e2427/run-1.1
    message: 0.2515 at epoch 2 ranked 2 of 2, feasible trials first, and the top 1 go on
    number: 1
    params:
      optimizer: adam
      width: 64
      x: 0.4471228363462332
    parent: null
    reason: Scheduler
    state: Paused
    step: 2
    values:
      accuracy: 0.1941
      loss: 0.2515
      size: 1.1178
      warmup_seconds: 3.4471
  - checkpoint: 944ba4ef-af64-46b7-9d23-f59e633e2427/run-4.1
    message: 0.2737 at epoch 2 ranked 4 of 4, feasible trials first, and the top 2 go on
    number: 3
    params:
      optimizer: adam
      width: 32
      x: 0.5865138308838203
    parent: null
    reason: Scheduler
    state: Paused
    step: 2
    values:
      accuracy: 0.1767
      loss: 0.2737
      size: 1.4663
      warmup_seconds: 3.5865
  logLength: 28
  message: budget.trials is spent
  observedGeneration: 1
  phase: Succeeded
  progress: 4/4 trials
  results:
    image: localhost/tunefork:test
    maxLogMegabytes: 200
    namespace: tunefork
    service: tunefork
    tokenSecret: stored-944ba4ef-results
  sampler: tpe
  scheduler: asha
  settled: true
  trials:
    completed: 1
    failed: 0
    paused: 3
    pending: 0
    pruned: 0
    running: 0
    total: 4
