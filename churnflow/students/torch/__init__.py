"""PyTorch students. Only the recipes are imported outside a trial, and they load no torch."""
