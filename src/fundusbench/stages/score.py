"""Compare each saved output with its original, by every metric."""

import importlib
from collections.abc import Iterator

from fundusbench.data.arrays import Part
from fundusbench.data.compressed import read_outputs
from fundusbench.runtime.job import Job
from fundusbench.scoring.metrics import measured
from fundusbench.stages.requests import Score
from fundusbench.util.files import write_rows


def run(job: Job, request: Score) -> None:
    functions = {name: importlib.import_module(f"fundusbench.eval.{name}").score for name in request.metrics}

    def scores(name: str) -> Iterator[dict[str, object]]:
        part, outputs = Part(job.inputs["images"] / name), read_outputs(job.inputs["enhanced"], name)
        for row, output, clean, mask in zip(part.rows, outputs, part["clean"], part["mask"], strict=True):
            values = {
                key: measured(key, score, output, clean, mask > 127) for key, score in functions.items()
            }
            yield {**row, "part": name, **values}

    columns = ["image", "patient", *(["part"] if len(request.parts) > 1 else []), *request.metrics]
    write_rows(job.output / "scores.csv", columns, (row for name in request.parts for row in scores(name)))
