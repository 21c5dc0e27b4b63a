"""What a job's `run` function is given, besides its settings."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fundusbench.util.files import checksum

PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class Job:
    name: str
    output: Path  # an empty folder for the results
    inputs: dict[str, Path]  # the output folders of earlier jobs
    state: Path  # outlives a failure; a new folder whenever code, settings or data differ
    device: str = "cpu"
    threads: int = 1
    notes: dict[str, Any] = field(default_factory=dict)  # timings and the like, for the provenance

    def watch(self, path: Path) -> str:
        """The checksum of a file that is no job's result. The job reruns if its bytes change."""
        return checksum(path)


def provenance(folder: Path) -> dict[str, Any]:
    """What is recorded about a finished job's folder; nothing if it is not finished."""
    path = folder / PROVENANCE
    return json.loads(path.read_text()) if path.exists() else {}
