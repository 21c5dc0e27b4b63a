"""One module per workflow rule, each with a `run` function."""
