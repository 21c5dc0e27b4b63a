"""What the commands do. `cli.py` imports each only when it is called, so that `--help` is quick."""
