"""The error that users see as a message, without a traceback."""


class BenchError(Exception):
    """Something that the user can fix. The message names the file or key, and the fix."""
