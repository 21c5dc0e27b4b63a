"""The commands. `app.py` imports each only when it is called, so that `--help` is quick."""

from fundusbench.cli.app import main

__all__ = ["main"]
