# The CIFAR-10 study cut down for two CPU cores: half the width, a quarter of the images and of the epochs.
student: {name: resnet20, width: 8, epochs: 10, batch_size: 64, learning_rate: 0.01}
experts: 3
methods:
  distillation: {teacher_weight: [0.2, 0.4, 0.6, 0.8]}
  anchor: {alpha: [0.4, 0.8], epsilon: 0.6, smoothed: true}
  focal: {strength: [0.003, 0.01, 0.03]}
  guard:
study: {splits: 3, champion_rows: 7500, training_rows: 10000, selection_rows: 3000, test_rows: 5000}
