"""`fundusbench status --tables`: the tables of the runs that have finished so far."""

from pathlib import Path

import pandas as pd

from fundusbench.errors import BenchError
from fundusbench.planning.review import Review
from fundusbench.report.layout import Layout, Measure, Row
from fundusbench.report.tables import Tables
from fundusbench.stages.requests import Publish
from fundusbench.stages.tables import with_declarations
from fundusbench.util.files import replacing_folder

FOLDER = "partial_tables"


class PartialTables(Tables):
    def comparisons(self) -> pd.DataFrame:
        """The other files name their preset already."""
        return super().comparisons().assign(preset=self.layout.preset)


def write_partial_tables(review: Review) -> Path:
    if "tables" not in review.plan.jobs:
        raise BenchError("a sweep has no tables: its rankings are in sweeps/")
    if late := [
        name for name in review.plan.jobs["tables"].inputs.get("packs", []) if not review.holds(name)
    ]:
        raise BenchError(f"{late[0]} has not been unpacked yet, so there are no tables to write")
    whole = with_declarations(review.results, Publish.model_validate(review.plan.jobs["tables"].request))
    layout = finished_part(review, whole)
    with replacing_folder(folder := review.results / FOLDER) as partial:
        PartialTables(review.results, layout).write(partial)
    return folder


def finished_part(review: Review, layout: Layout) -> Layout:
    """A seed counts once all of its scores hold. Every title, and each row of a CSV file, says PARTIAL."""
    rows = finished_rows(review, layout.rows, layout.all_measures)
    if not rows:
        raise BenchError("no run has all of its scores yet, so there are no tables to write")
    methods = {row.method for row in rows}
    ablation = [
        row for row in finished_rows(review, layout.ablation, layout.measures) if row.method in methods
    ]
    if missing := ", ".join(row.label for row in layout.rows if row.method not in methods):
        rows = [remarked(row, f"Not finished yet: {missing}.") for row in rows]
    own = {
        name: table
        for name, table in layout.own.items()
        if finished_rows(review, table.rows, table.measures) == table.rows
    }
    return layout.model_copy(
        update={"preset": f"{layout.preset}, PARTIAL", "rows": rows, "ablation": ablation, "own": own}
    )


def finished_rows(review: Review, rows: list[Row], measures: list[Measure]) -> list[Row]:
    kept = []
    for row in rows:
        sources = {
            measure.source for measure in measures if row.has(measure) and not row.is_hashed(measure.source)
        }
        places = [
            place
            for place, run in enumerate(row.runs)
            if all(review.holds(f"{run}/{source}") for source in sources)
        ]
        runs = [row.runs[place] for place in places]
        first_phases = [each for place, each in enumerate(row.first_phases) if place in places]
        part = row.model_copy(update={"runs": runs, "first_phases": first_phases})
        if 0 < len(runs) < len(row.runs):
            subject = row.label if row.value is None else f"The row {row.label}"
            part = remarked(part, f"{subject} has {len(runs)} of its {len(row.runs)} seeds so far.")
        kept += [part] if runs else []
    return kept


def remarked(row: Row, remark: str) -> Row:
    return row.model_copy(update={"remarks": [*row.remarks, remark]})
