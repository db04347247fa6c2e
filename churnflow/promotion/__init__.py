"""The policy that judges a comparison, and the registry that keeps the result."""
