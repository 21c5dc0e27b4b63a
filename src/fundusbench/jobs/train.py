"""Train one method with one seed, and keep the weights with the best validation SSIM."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from fundusbench import pretrained
from fundusbench.data.store import Part
from fundusbench.errors import BenchError
from fundusbench.job import Job
from fundusbench.losses import ssim
from fundusbench.method import Aids, Batch, Trainable, build, no_segmenter, place
from fundusbench.training import inference
from fundusbench.training.batches import Batches
from fundusbench.training.checkpoint import write_state
from fundusbench.training.loop import Training
from fundusbench.training.vessels import load_segmenter


def run(job: Job, method: str, settings: dict[str, Any], paired: bool, seed: int, stop: float = 1) -> None:
    """With `stop` below 1, train only that share, and leave a checkpoint for later runs to branch from."""
    training = set_up(job, method, settings, paired, seed)
    trunk = job.inputs["trunk"] / "checkpoint.safetensors" if "trunk" in job.inputs else None
    training.run(job.state, int(stop * training.steps), trunk)

    training.write_history(job.output / "history.csv")
    job.notes["training_seconds"] = training.record.seconds
    job.notes["precision"] = "bfloat16" if training.bfloat16 else "float32"
    if stop < 1:
        training.save(job.output / "checkpoint.safetensors")
    else:
        about = {"method": method, "settings": settings, "size": side(job.inputs["data"]), "seed": seed}
        write_state(job.output / "weights.safetensors", about | training.record.best)


def side(data: Path) -> int:
    return Part(data / "inputs")["low"].shape[1]


def set_up(job: Job, name: str, settings: dict[str, Any], paired: bool, seed: int) -> Training[Batch]:
    data, device = job.inputs["data"], torch.device(job.device)
    torch.manual_seed(seed)
    method = place(build(name, settings, side(data)), device)
    if not isinstance(method, Trainable):
        raise BenchError(f"the META of {name} says that it is trained, so its Method must extend Trainable")
    segmenter = load_segmenter(job.inputs["segmenter"], device) if "segmenter" in job.inputs else no_segmenter
    weights = pretrained.load(settings["pretrained"]) if settings["pretrained"] else {}
    method.setup(Aids(device, segmenter, weights))

    targets = None if paired else Part(data / "targets")
    batches = Batches(Part(data / "inputs"), targets, method.settings, seed, device)
    validate = partial(validation_ssim, method, Part(data / "validation"), device)
    steps, rows = method.settings.steps, settings["validations"]
    return Training(job.name, method, batches, steps, seed, rows, validate, settings["precision"])


def validation_ssim(method: Trainable, part: Part, device: torch.device) -> float:
    total = 0.0
    for low, clean, mask in inference.batches(part, ["low", "clean", "mask"], device):
        size = low.shape[-1] // method.settings.scale
        output = inference.enhance(method, low, mask)
        total += len(low) * ssim(inference.resized(output, size), inference.resized(clean, size)).item()
    return total / len(part)
