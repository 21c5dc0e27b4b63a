"""Run a method's own command. This module runs in Snakemake's Python, and the command in its own."""

import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.stages.requests import Command

TRAINING_FOLDERS = ("low", "clean", "mask", "validation")


def run(job: Job, request: Command) -> None:
    """A command only ever sees copies, since it may edit what it is handed."""
    (train if "data" in job.inputs else enhance)(job, request)


def train(job: Job, request: Command) -> None:
    # It trains in the state folder, so a command that keeps checkpoints there can resume.
    (model := job.state / "model").mkdir(parents=True, exist_ok=True)
    data = private_copy(job, job.inputs["data"], "data")
    call(request.command, model=model, seed=request.seed, **{name: data / name for name in TRAINING_FOLDERS})
    shutil.copytree(model, job.output / "model")


def enhance(job: Job, request: Command) -> None:
    images, trained = private_copy(job, job.inputs["images"], "images"), job.inputs.get("model")
    weights = {"model": private_copy(job, trained / "model", "model")} if trained else {}
    masks = private_copy(job, job.inputs["masks"], "masks") if "masks" in job.inputs else None
    files, started = list(images.rglob("*.png")), time.monotonic()
    # One call for each folder of images, since research code seldom looks into sub-folders.
    for folder in sorted({file.parent for file in files}):
        output = job.output / folder.relative_to(images)
        output.mkdir(parents=True, exist_ok=True)
        fields = {"mask": masks / folder.relative_to(images)} if masks else {}
        call(request.command, input=folder, output=output, seed=request.seed, **weights, **fields)
    job.notes["images_per_second"] = len(files) / (time.monotonic() - started)
    job.notes["training_seconds"] = provenance(trained).seconds if trained else None
    for link in [path for path in job.output.rglob("*") if path.is_symlink() and path.is_file()]:
        content = link.read_bytes()  # its target may be one of the copies
        link.unlink()
        link.write_bytes(content)


def private_copy(job: Job, folder: Path, name: str) -> Path:
    """Beside the job's unfinished output, and so removed when the job ends."""
    return Path(shutil.copytree(folder, job.output.with_name(".copies") / name))


def call(command: str, **values: object) -> None:
    """No shell is involved, so a path stays one word whatever it holds."""
    placeholder = re.compile(rf"\{{({'|'.join(values)})\}}")
    words = [placeholder.sub(lambda found: str(values[found[1]]), word) for word in shlex.split(command)]
    if status := subprocess.run(words).returncode:
        raise BenchError(f"`{shlex.join(words)}` ended with status {status}")
