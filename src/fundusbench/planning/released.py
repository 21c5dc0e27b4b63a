"""Keeping released weights away from the patients that they have seen."""

from fundusbench.planning.datasets import TestSet
from fundusbench.planning.plan import Plan
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.runtime.released import refuse_seen


def seen_patients(plan: Plan, method: Plugin[MethodMeta], test_set: TestSet) -> str | None:
    """The file that lists them, if any could be in `test_set`. It is refused if any is expected there.

    Unreadable files and copies can still move a patient, so the job looks again.
    """
    released, dataset = method.meta.released, test_set.dataset
    if not (released and released.seen and released.dataset == dataset) or plan.data.is_synthetic(dataset):
        return None
    refuse_seen(method.name, released.seen, expected_patients(plan, test_set), test_set.name)
    return released.seen


def expected_patients(plan: Plan, test_set: TestSet) -> set[str]:
    own = test_set.dataset == plan.config.photographs
    entries = plan.data.expected if own else plan.data.inventory(test_set.dataset).entries
    parts = {selection.part for selection in test_set.parts.values()} or {"test"}
    return {entry.patient for entry in entries if (entry.part or "test") in parts}
