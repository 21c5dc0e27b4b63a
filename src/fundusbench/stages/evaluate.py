"""Run one task from `eval/` on one method's outputs, once for each seed."""

import importlib
from typing import Any

from fundusbench.runtime.job import Job
from fundusbench.settings import Strict
from fundusbench.task import Trial
from fundusbench.util.files import write_rows


def run(job: Job, task: str, dataset: str, settings: dict[str, Any], seeds: list[int]) -> None:
    module = importlib.import_module(f"fundusbench.eval.{task}")
    chosen = getattr(module, "Settings", Strict)(**settings)
    rows = [
        row | {"seed": seed} for seed in seeds for row in module.evaluate(Trial(job, dataset, seed), chosen)
    ]
    columns = dict.fromkeys(["image", "patient", "seed", *(key for row in rows for key in row)])
    write_rows(job.output / "scores.csv", [key for key in columns if key not in ("quality", "grade")], rows)
