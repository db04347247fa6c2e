# The protocol of "Prediction Churn Reduction" (Bhantana, Bizhanov, Harutyunyan, Kishore):
# 17 students on each of 10 random splits. The target is `popular`.
student:
  name: mlp
  hidden: [16, 16]
  epochs: 5
  batch_size: 64
  learning_rate: 0.001
  weight_decay: 0
  scaling: standard
  averaging: false
  early_stopping: false
methods:
  distillation:
    teacher_weight: [0.2, 0.4, 0.6, 0.8]
  anchor:
    alpha: [0.2, 0.4, 0.6, 0.8]
    epsilon: [0.6, 0.8, 1.0]
    smoothed: true
study:
  splits: 10
  champion_rows: 15000
  training_rows: 20000
  selection_rows: 0
  test_rows: 9644
