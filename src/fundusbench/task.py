"""The interface between a task in `eval/` and the benchmark."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fundusbench.data.arrays import Part, read_outputs
from fundusbench.data.images import Image
from fundusbench.runtime.job import Job

Scores = list[dict[str, Any]]
"""One row per image: its `image` and `patient`, and the task's columns. NaN means not measured."""


@dataclass(frozen=True)
class Trial:
    """One method's outputs on one image set. Arrays are N×H×W×3 or N×H×W, with 8 bits."""

    job: Job
    dataset: str
    seed: int  # for a network that the task trains

    def part(self, name: str) -> Part:
        return Part(self.job.inputs["data"] / name)

    def outputs(self, part: str) -> Image:
        return read_outputs(self.job.inputs["enhanced"], f"{self.dataset}/{part}")

    @property
    def state(self) -> Path:
        return self.job.state / f"seed{self.seed}"
