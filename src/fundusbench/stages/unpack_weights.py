"""Take one model out of a pack."""

import shutil
from pathlib import Path

from fundusbench.packs.archive import WEIGHTS, Pack
from fundusbench.packs.requests import UnpackWeights
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance


def run(job: Job, request: UnpackWeights) -> None:
    folder = f"{request.run}/model"
    with (
        Pack(Path(request.file)) as pack,
        pack.open(f"{folder}/{WEIGHTS}") as member,
        (job.output / WEIGHTS).open("wb") as file,
    ):
        shutil.copyfileobj(member, file)
    job.notes["training_seconds"] = provenance(job.inputs["unpacked"] / folder).training_seconds
