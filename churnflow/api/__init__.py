"""The public Python functions. Each documents its arguments, and hands them to a workflow."""
