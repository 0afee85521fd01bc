model:
  layers: [64]
data:
  batch_size: null
  scale: false
optimizer:
  solver: adam
  lr: 0.001
