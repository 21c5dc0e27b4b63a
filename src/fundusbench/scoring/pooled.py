"""Scores of a whole set, in a form that the tables can treat as they treat scores of single images.

Patients are dealt into groups, and the score is taken again without each group. That gives each group a
jackknife pseudo-value: their mean is the whole set's score, and their spread gives its standard error.
Every method has the same groups, so differences are paired by patient. The work is linear in the images.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fundusbench.task import Scores
from fundusbench.util.files import fingerprint

MOST_GROUPS = 40


def pooled(patients: Sequence[str], score: Callable[[NDArray[np.bool_]], Mapping[str, float]]) -> Scores:
    """A row for each group. `patients` has one for each item, and `score` gets a choice of the items."""
    if not patients:
        return []
    shuffled = sorted(set(patients), key=fingerprint)
    count = min(len(shuffled), MOST_GROUPS)
    group_of = {patient: place % count for place, patient in enumerate(shuffled)}
    groups = np.array([group_of[patient] for patient in patients])

    whole = score(groups >= 0)
    values = np.array([[*whole.values()]], float)
    if count > 1:
        without = np.array([[*score(groups != group).values()] for group in range(count)], float)
        values = values + (count - 1) * (without.mean(0) - without)
    return [
        {"image": f"group {group}", "patient": f"group {group}"} | dict(zip(whole, row, strict=True))
        for group, row in enumerate(values.tolist())
    ]


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
