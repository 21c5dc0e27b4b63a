"""Telling a failed segmentation from a poor one."""

import numpy as np
from numpy.typing import NDArray

LEAST_DICE = 0.3  # a map that marks the whole field of view gets about 0.2, and an empty one 0


def has_failed(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> int:
    """For a task's column `failed`. An empty map has no false positives, yet must not win."""
    return int(2 * (found & truth).sum() < LEAST_DICE * (found.sum() + truth.sum()))
