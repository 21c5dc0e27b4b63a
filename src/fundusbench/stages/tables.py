"""Write the tables."""

import json
from pathlib import Path

from fundusbench.packs.contents import REMARKS
from fundusbench.report.layout import ImageSet, Layout, Row
from fundusbench.report.tables import Tables
from fundusbench.runtime.job import Job
from fundusbench.runtime.models import read_model
from fundusbench.stages.requests import Publish


def run(job: Job, request: Publish) -> None:
    Tables(job.results, with_declarations(job.results, request)).write(job.output)


def remarks_on_pack(folder: Path, trained: bool) -> list[str]:
    found = json.loads((folder / REMARKS).read_bytes())
    return [*found["training"] * trained, *found["judge"], *found["registration"]]


def with_declarations(results: Path, request: Publish) -> Layout:
    """A reader is told of every model that was kept because an edit was declared harmless.

    And of how a pack's training data, judge or registration differ from those here.
    """

    def remarked[Item: (Row, ImageSet)](item: Item) -> Item:
        remarks = [
            f"{subject} was trained before an edit to its code that was declared harmless ({edit.reason})."
            for name, subject in item.models.items()
            if (model := read_model(results / name)) and (edit := model.recipe.excuse(request.code[name]))
        ]
        if isinstance(item, Row) and item.packed:
            remarks += remarks_on_pack(results / item.packed.job, item.trained)
        return item.model_copy(update={"remarks": list(dict.fromkeys(item.remarks + remarks))})

    layout = request.layout.with_rows(remarked)
    test_sets = {name: remarked(images) for name, images in layout.test_sets.items()}
    return layout.model_copy(update={"test_sets": test_sets})
