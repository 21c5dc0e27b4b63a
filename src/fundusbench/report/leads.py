"""Is the lead significant? The leader of each column against every other row."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fundusbench.report.layout import Measure, Row
from fundusbench.report.results import Summary
from fundusbench.scoring.statistics import ALPHA


class Lead(NamedTuple):
    """The leader's mean minus another row's."""

    difference: float
    low: float
    high: float
    p: float  # with Holm's correction

    @property
    def significant(self) -> bool:
        return self.p < ALPHA

    @property
    def tested(self) -> bool:
        """One patient and one seed give no interval."""
        return not math.isnan(self.low)


class Standing(NamedTuple):
    measure: Measure
    leader: Row
    leads: dict[str, Lead]  # over each other row, by its key


def standings(summary: Summary, measures: list[Measure]) -> list[Standing]:
    """Of the columns in which there is a better and a worse."""
    found = (standing(summary, measure) for measure in measures if measure.name in summary.comparisons)
    return [each for each in found if each]


def standing(summary: Summary, measure: Measure) -> Standing | None:
    """As in the table, neither a control nor a row whose segmentations failed can lead."""
    cells = [(row, summary.cell(row, measure)) for row in summary.rows if not row.is_control]
    means = [
        (row, cell.estimate.value)
        for row, cell in cells
        if not (cell.failed or math.isnan(cell.estimate.value))
    ]
    if not means:
        return None
    leader, _ = (max if measure.better == "higher" else min)(means, key=lambda pair: pair[1])
    leads = {}
    for a, b, difference, low, high, p in summary.comparisons[measure.name][
        ["a", "b", "difference", "low", "high", "p_holm"]
    ].to_numpy():
        if a == leader.key:
            leads[b] = Lead(difference, low, high, p)
        elif b == leader.key:
            leads[a] = Lead(-difference, -high, -low, p)
    return Standing(measure, leader, leads)


def caveats(summary: Summary, measures: list[Measure]) -> Iterator[str]:
    """What these tests do not cover."""
    if summary.one_seed:
        which = "Some rows were" if any(len(row.runs) > 1 for row in summary.rows) else "Each method was"
        yield (
            f"{which} trained with one seed. These tests then compare the trained models, and not the "
            "methods: another seed may reverse a lead, however small its p."
        )
    if once := ", ".join(
        each.label for each in measures if each.trains and summary.replicates[each.name] == 1
    ):
        yield f"The network behind {once} was trained once for each row, so its own variation is not covered."
    if outside := ", ".join(row.label for row in summary.rows if row.external and not row.trained):
        yield f"Any training of {outside} was done elsewhere, so its variation is not covered."
