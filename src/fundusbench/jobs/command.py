"""Run a method's own command. This module runs in Snakemake's Python, and the command in its own."""

import json
import re
import shlex
import subprocess
import time

from fundusbench.errors import BenchError
from fundusbench.files import replacing
from fundusbench.job import Job
from fundusbench.locks import locked

TRAINED = "trained.json"


def run(job: Job, command: str, seed: int, source: str) -> None:
    """`source` is a fingerprint of the method's files, which keeps results of other code apart."""
    if images := job.inputs.get("images"):
        # The model lives in the state folder, so a command that keeps checkpoints there can resume.
        model, finished = job.state / "model", job.state / TRAINED
        with locked(job.state):
            if not finished.exists():
                model.mkdir(exist_ok=True)
                folders = {name: images / name for name in ("low", "clean", "validation")}
                seconds = call(command, model=model, seed=seed, **folders)
                with replacing(finished) as partial:
                    partial.write_text(json.dumps({"model": str(model), "seconds": seconds}))
        (job.output / TRAINED).write_text(finished.read_text())
        return

    trained = json.loads((job.inputs["model"] / TRAINED).read_text()) if "model" in job.inputs else {}
    job.notes["training_seconds"] = trained.get("seconds")
    weights = {"model": trained["model"]} if trained else {}
    # One call for each folder of images, since research code seldom looks into sub-folders.
    for folder in sorted({file.parent for file in job.inputs["input"].rglob("*.png")}):
        output = job.output / folder.relative_to(job.inputs["input"])
        output.mkdir(parents=True, exist_ok=True)
        call(command, input=folder, output=output, seed=seed, **weights)


def call(command: str, **values: object) -> float:
    """No shell is involved, so a path stays one word whatever it holds. Returns the seconds taken."""
    placeholder = re.compile(rf"\{{({'|'.join(values)})\}}")
    words = [placeholder.sub(lambda found: str(values[found[1]]), word) for word in shlex.split(command)]
    started = time.monotonic()
    if status := subprocess.run(words).returncode:
        raise BenchError(f"`{shlex.join(words)}` ended with status {status}")
    return time.monotonic() - started
