"""Run a method's own command. This module runs in Snakemake's Python, and the command in its own."""

import re
import shlex
import shutil
import subprocess

from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job, provenance


def run(job: Job, command: str, seed: int, source: str) -> None:
    """`source` is a fingerprint of the method's files, which keeps results of other code apart."""
    if images := job.inputs.get("images"):
        # It trains in the state folder, so a command that keeps checkpoints there can resume.
        (model := job.state / "model").mkdir(parents=True, exist_ok=True)
        call(
            command,
            model=model,
            seed=seed,
            **{name: images / name for name in ("low", "clean", "validation")},
        )
        shutil.copytree(model, job.output / "model")
        return

    trained = job.inputs.get("model")
    job.notes["training_seconds"] = provenance(trained)["seconds"] if trained else None
    weights = {"model": trained / "model"} if trained else {}
    # One call for each folder of images, since research code seldom looks into sub-folders.
    for folder in sorted({file.parent for file in job.inputs["input"].rglob("*.png")}):
        output = job.output / folder.relative_to(job.inputs["input"])
        output.mkdir(parents=True, exist_ok=True)
        call(command, input=folder, output=output, seed=seed, **weights)


def call(command: str, **values: object) -> None:
    """No shell is involved, so a path stays one word whatever it holds."""
    placeholder = re.compile(rf"\{{({'|'.join(values)})\}}")
    words = [placeholder.sub(lambda found: str(values[found[1]]), word) for word in shlex.split(command)]
    if status := subprocess.run(words).returncode:
        raise BenchError(f"`{shlex.join(words)}` ended with status {status}")
