# ResNet-20 on the 50,000 training images, for one GPU: the champion sees 30,000 and the students 40,000.
student: {name: resnet20, epochs: 40}
methods:
  distillation: {teacher_weight: [0.2, 0.4, 0.6, 0.8]}
  anchor: {alpha: [0.4, 0.8], epsilon: [0.6, 1.0], smoothed: true}
  focal: {strength: [0.003, 0.01, 0.03]}
  guard:
study: {splits: 3, champion_rows: 30000, training_rows: 40000, selection_rows: 3000, test_rows: 7000}
