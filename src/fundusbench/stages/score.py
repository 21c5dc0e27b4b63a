"""Compare each saved output with its original, by every metric."""

import importlib

from fundusbench.data.arrays import Part, read_outputs
from fundusbench.runtime.job import Job
from fundusbench.util.files import write_rows


def run(job: Job, dataset: str, metrics: list[str]) -> None:
    test, outputs = Part(job.inputs["data"] / "test"), read_outputs(job.inputs["enhanced"], f"{dataset}/test")
    functions = {name: importlib.import_module(f"fundusbench.eval.{name}").score for name in metrics}

    def scores(index: int) -> dict[str, object]:
        images = outputs[index].copy(), test["clean"][index].copy(), test["mask"][index] > 127
        return {**test.rows[index], **{name: float(score(*images)) for name, score in functions.items()}}

    write_rows(job.output / "scores.csv", ["image", "patient", *metrics], map(scores, range(len(test))))
