"""Finding and reading the files in `methods/` and `eval/`, and the contract that a method must keep."""
