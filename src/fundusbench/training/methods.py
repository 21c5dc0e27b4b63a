"""Setting a method up to train on the benchmark's photographs."""

from functools import partial
from pathlib import Path

import torch

from fundusbench.data.arrays import Part
from fundusbench.errors import BenchError
from fundusbench.method import Aids, Batch, Trainable, build, no_segmenter, place
from fundusbench.nn import pretrained
from fundusbench.nn.losses import ssim
from fundusbench.precision import disable_tf32
from fundusbench.settings import Compile, Values
from fundusbench.training import inference
from fundusbench.training.batches import Batches
from fundusbench.training.step import Training
from fundusbench.training.vessels import load_segmenter


def method_training(
    name: str,
    settings: Values,
    paired: bool,
    seed: int,
    data: Path,
    segmenter: Path | None,
    device: torch.device,
    compile: Compile = "none",
) -> Training[Batch]:
    """`data` holds the parts `inputs`, `targets` and `validation`, and `segmenter` holds S_N."""
    inputs = Part(data / "inputs")
    torch.manual_seed(seed)
    method = place(build(name, settings, inputs["low"].shape[1]), device)
    if not isinstance(method, Trainable):
        raise BenchError(f"the META of {name} says that it is trained, so its Method must extend Trainable")
    chosen = method.settings
    segment = load_segmenter(segmenter, device) if segmenter else no_segmenter
    method.setup(Aids(device, segment, pretrained.load(chosen.pretrained) if chosen.pretrained else {}))

    batches = Batches(inputs, None if paired else Part(data / "targets"), chosen, seed, device)
    validate = partial(validation_ssim, method, Part(data / "validation"), device)
    return Training(
        name, method, batches, chosen.steps, seed, chosen.validations, validate, chosen.precision, compile
    )


def validation_ssim(method: Trainable, part: Part, device: torch.device) -> float:
    total = 0.0
    with disable_tf32():
        for low, clean, mask in inference.batches(part, ["low", "clean", "mask"], device):
            size = low.shape[-1] // method.settings.scale
            output = inference.enhance(method, low, mask)
            total += len(low) * ssim(inference.resized(output, size), inference.resized(clean, size)).item()
    return total / len(part)
