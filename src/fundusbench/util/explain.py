"""Putting an exception into words."""

import traceback
from pathlib import Path

from fundusbench.errors import BenchError


def explain(error: Exception) -> str:
    """A message for an error that the user can fix, and a traceback for any other."""
    if isinstance(error, BenchError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'a file'}: {error.strerror}"
    frames = traceback.extract_tb(error.__traceback__)
    if plugins := [frame for frame in frames if Path(frame.filename).parent.name in ("methods", "eval")]:
        frame = plugins[-1]
        return f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}\n    {frame.line}"
    return "".join(traceback.format_exception(error))
