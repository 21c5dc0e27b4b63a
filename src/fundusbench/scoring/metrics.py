"""Calling the function `score` of a file in `eval/`."""

from collections.abc import Callable

import numpy as np

from fundusbench.errors import BenchError


def measured(name: str, score: Callable[..., float], *arrays: np.ndarray) -> float:
    """The metric gets copies, since it may edit them."""
    value = score(*(array.copy() for array in arrays))
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        kind = type(value).__name__
        raise BenchError(f"score() of eval/{name}.py returned {kind}, not one number") from None
