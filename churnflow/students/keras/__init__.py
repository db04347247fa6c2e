"""TensorFlow students, through Keras."""
