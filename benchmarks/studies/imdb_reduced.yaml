# The IMDB study cut down for two CPU cores: all the rows, but half the network and the last 150 words.
student: {name: bilstm, vocabulary: 10000, length: 150, embedding: 32, units: 32, epochs: 4, learning_rate: 0.005}
experts: 3
methods:
  distillation: {teacher_weight: [0.2, 0.4, 0.6, 0.8]}
  anchor: {alpha: [0.4, 0.8], epsilon: 0.6, smoothed: true}
  focal: {strength: [0.003, 0.01, 0.03]}
  guard:
study: {splits: 3, champion_rows: 13500, training_rows: 18000, selection_rows: 2000, test_rows: 5000}
