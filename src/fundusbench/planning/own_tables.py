"""The columns of the tables that a config describes."""

from fundusbench.errors import BenchError
from fundusbench.planning.config import ChosenColumn
from fundusbench.report.layout import DEGRADATIONS, Layout, Measure
from fundusbench.util.validation import unknown


def all_columns(layout: Layout) -> dict[str, Measure]:
    """By the names that a config gives them, such as `ssim`, `hrf.ssim` and `degradations.haze2.ssim`."""
    found = {each.name: each for each in layout.measures}

    def add(name: str, measure: Measure, where: str) -> None:
        found[name] = measure.model_copy(update={"name": name, "label": f"{measure.label}, {where}"})

    for each in layout.measures:
        if each.tables == (each.test_set,):  # a task on a further vessel set
            add(each.name, each, layout.test_sets[each.test_set].label)
    for name, measures in layout.further.items():
        for each in measures:
            add(f"{name}.{each.name}", each, layout.test_sets[name].label)
    for each in layout.by_degradation:
        add(f"{DEGRADATIONS}.{each.part}.{each.name}", each, each.part)
    return found


def chosen_columns(layout: Layout, table: str, columns: list[ChosenColumn] | None) -> list[Measure]:
    """Without a choice, those of Table 2."""
    if columns is None:
        if usual := [each for each in layout.measures if "table2" in each.tables]:
            return usual
        raise BenchError(f"tables.{table}: give its `columns`")
    known = all_columns(layout)
    names = [each.column for each in columns]
    for name in names:
        if name not in known:
            raise BenchError(f"tables.{table}.columns: {unknown('column', name, known)}")
        if names.count(name) > 1:
            raise BenchError(f"tables.{table}.columns: `{name}` is there twice")
    return [
        known[each.column].model_copy(update=each.model_dump(exclude={"column"}, exclude_none=True))
        for each in columns
    ]
