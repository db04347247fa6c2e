"""scikit-learn, and libraries that follow it, such as imbalanced-learn."""
