"""Any MLflow model in, labels and probabilities out; and a servable model back into the registry."""
