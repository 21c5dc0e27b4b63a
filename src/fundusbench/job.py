"""What a job's `run` function is given, besides its settings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    name: str
    output: Path  # an empty folder for the results
    inputs: dict[str, Path]  # the output folders of earlier jobs
    state: Path  # outlives a failure; a new folder whenever code, settings or data differ
    device: str = "cpu"
    threads: int = 1
    notes: dict[str, Any] = field(default_factory=dict)  # timings and the like, for the provenance
