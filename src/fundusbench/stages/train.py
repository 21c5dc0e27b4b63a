"""Train one method with one seed, and keep the weights with the best validation SSIM."""

from typing import Any

import torch

from fundusbench.data.arrays import Part
from fundusbench.runtime.job import Job
from fundusbench.training import loop
from fundusbench.training.checkpoint import write_state
from fundusbench.training.methods import method_training


def run(job: Job, method: str, settings: dict[str, Any], paired: bool, seed: int, stop: float = 1) -> None:
    data, segmenter = job.inputs["data"], job.inputs.get("segmenter")
    training = method_training(method, settings, paired, seed, data, segmenter, torch.device(job.device))
    training.name = job.name
    trunk = job.inputs["trunk"] / "checkpoint.safetensors" if "trunk" in job.inputs else None
    loop.run(training, job.state, int(stop * training.steps), trunk)

    loop.write_history(training, job.output / "history.csv")
    job.notes["training_seconds"] = training.record.seconds
    job.notes["precision"] = "bfloat16" if training.bfloat16 else "float32"
    if stop < 1:
        loop.save(training, job.output / "checkpoint.safetensors")
    else:
        size = Part(data / "inputs")["low"].shape[1]
        about = {"method": method, "settings": settings, "size": size, "seed": seed}
        write_state(job.output / "weights.safetensors", about | training.record.best)
