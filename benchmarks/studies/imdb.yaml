# A BiLSTM on the 25,000 training reviews, for one GPU. The target is `label`.
student: {name: bilstm}
methods:
  distillation: {teacher_weight: [0.2, 0.4, 0.6, 0.8]}
  anchor: {alpha: [0.4, 0.8], epsilon: [0.6, 1.0], smoothed: true}
  focal: {strength: [0.003, 0.01, 0.03]}
  guard:
study: {splits: 3, champion_rows: 13500, training_rows: 18000, selection_rows: 2000, test_rows: 5000}
