"""Compare each saved output with its original, by every metric."""

import importlib
from collections.abc import Callable, Iterator

from fundusbench.data.arrays import Part, read_outputs
from fundusbench.data.images import Image
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Score
from fundusbench.util.files import write_rows


def run(job: Job, request: Score) -> None:
    functions = {name: importlib.import_module(f"fundusbench.eval.{name}").score for name in request.metrics}

    def scores(name: str) -> Iterator[dict[str, object]]:
        part, outputs = Part(job.inputs["images"] / name), read_outputs(job.inputs["enhanced"], name)
        for row, output, clean, mask in zip(part.rows, outputs, part["clean"], part["mask"], strict=True):
            values = {key: measured(key, score, output, clean, mask) for key, score in functions.items()}
            yield {**row, "part": name, **values}

    columns = ["image", "patient", *(["part"] if len(request.parts) > 1 else []), *request.metrics]
    write_rows(job.output / "scores.csv", columns, (row for name in request.parts for row in scores(name)))


def measured(name: str, score: Callable[..., float], output: Image, clean: Image, mask: Image) -> float:
    value = score(output.copy(), clean.copy(), mask > 127)  # copies of its own, since it may edit them
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise BenchError(
            f"the metric {name} must return one number, not this {type(value).__name__}"
        ) from None
