# The IMDB study cut down to minutes on two CPU cores: a smaller network on the last 100 words of fewer reviews.
student: {name: bilstm, vocabulary: 8000, length: 100, embedding: 32, units: 32, epochs: 4, learning_rate: 0.01}
experts: 3
methods:
  distillation: {teacher_weight: [0.4, 0.8]}
  anchor: {alpha: 0.8, epsilon: 0.6, smoothed: true}
  focal: {strength: 0.03}
  guard: {bonus: [0, 0.25, 0.5, 1, 2]}
study: {splits: 3, champion_rows: 6000, training_rows: 8000, selection_rows: 1000, test_rows: 5000}
