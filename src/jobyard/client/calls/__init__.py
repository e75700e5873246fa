"""Python functions as tasks: the executor, and the resident process that makes its calls."""
