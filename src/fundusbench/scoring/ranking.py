"""How well likelihoods rank pixels, from counts that add up over images.

A pooled score without one image is then a subtraction, and needs no second sort.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
"""2×B: the unlabelled and the labelled pixels in each bin, from the likeliest."""

MOST_EDGES = 20_000


class Ranking:
    """Bins at and between the labelled pixels' likelihoods, which are all that the scores depend on.

    Scores are exact for up to `MOST_EDGES` such pixels. Beyond that, they are within about 1e-4.
    """

    def __init__(self, labelled: Iterable[NDArray[np.floating]]) -> None:
        levels = np.sort(np.concatenate(list(labelled)))
        self.edges = np.unique(levels[:: len(levels) // MOST_EDGES + 1])

    def counts(self, likelihood: NDArray[np.floating], truth: NDArray[np.bool_]) -> Counts:
        def binned(levels: NDArray[np.floating]) -> NDArray[np.int64]:
            ordered = np.sort(levels)
            ends = np.column_stack(
                [ordered.searchsorted(self.edges), ordered.searchsorted(self.edges, "right")]
            )
            return np.diff(ends.ravel(), prepend=0, append=len(levels))[::-1]

        return np.stack([binned(likelihood[~truth]), binned(likelihood[truth])])


def auc(counts: Counts) -> float:
    others, labelled = counts
    if not (others.any() and labelled.any()):
        return np.nan
    return float(others @ (labelled.cumsum() - labelled / 2) / others.sum() / labelled.sum())


def average_precision(counts: Counts) -> float:
    if not (labelled := counts[1]).any():
        return np.nan
    precision = labelled.cumsum() / counts.sum(0).cumsum().clip(min=1)
    return float(precision @ labelled / labelled.sum())
