"""Take one model out of a pack."""

import shutil
from pathlib import Path

from torch import Tensor

from fundusbench.errors import BenchError
from fundusbench.packs.archive import WEIGHTS, Pack
from fundusbench.packs.requests import UnpackWeights
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import read_provenance
from fundusbench.training.checkpoint import read_state


def run(job: Job, request: UnpackWeights) -> None:
    folder = f"{request.run}/model"
    with Pack(Path(request.file)) as pack:
        with pack.open(f"{folder}/{WEIGHTS}") as member, (job.output / WEIGHTS).open("wb") as file:
            shutil.copyfileobj(member, file)
        record = read_provenance(job.inputs["unpacked"] / folder)
        if not (record and is_model(job.output / WEIGHTS)):
            raise pack.refusal(f"its {folder} is damaged. With `weights: false`, its scores can still join")
    job.notes["training_seconds"] = record.training_seconds


def is_model(path: Path) -> bool:
    try:
        return all(isinstance(each, Tensor) for each in read_state(path)["weights"].values())
    except (BenchError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False
