# The CIFAR-10 study cut down to minutes on two CPU cores: half the width, a tenth of the images, few epochs.
student: {name: resnet20, width: 8, epochs: 4, batch_size: 64, learning_rate: 0.01}
experts: 3
methods:
  distillation: {teacher_weight: [0.4, 0.8]}
  anchor: {alpha: 0.8, epsilon: 0.6, smoothed: true}
  focal: {strength: 0.03}
  guard: {bonus: [0, 0.25, 0.5, 0.75, 1]}
study: {splits: 3, champion_rows: 3000, training_rows: 4000, selection_rows: 500, test_rows: 2000}
