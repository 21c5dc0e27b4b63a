"""Errors that users see as a message, without a traceback."""

import traceback
from pathlib import Path


class BenchError(Exception):
    """Something that the user can fix. The message names the file or key, and the fix."""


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


def some_of(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
