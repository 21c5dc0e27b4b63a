"""Setting a method up to train on the benchmark's photographs."""

import importlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fundusbench.data.arrays import Part
from fundusbench.errors import BenchError
from fundusbench.method import Aids, Batch, Origin, Trainable, build, no_segmenter, place
from fundusbench.nn import pretrained
from fundusbench.nn.losses import ssim
from fundusbench.precision import disable_tf32
from fundusbench.settings import Compile, Values, accumulates, is_own_file, steps_of, with_one_length
from fundusbench.training import inference
from fundusbench.training.batches import Batches
from fundusbench.training.step import Training
from fundusbench.training.vessels import load_segmenter

POOR = "poor_training"  # the part that holds real poor photographs
SHOWN = 2  # validation photographs in a sample
SELECTED_BY = {"ssim": "validation", "psnr": "validation_psnr", "last": "step"}  # columns of the history


def method_training(
    name: str,
    settings: Values,
    paired: bool,
    seed: int,
    data: Path,
    segmenter: Path | None,
    device: torch.device,
    compile: Compile = "none",
    code: str = "111",
    real: Path | None = None,
) -> Training[Batch]:
    """`data` holds the parts `inputs`, `targets` and `validation`, and `segmenter` holds S_N.

    `code` is the type of fresh degradations. `real`, or else `data`, holds the part `poor_training`.
    """
    inputs = Part(data / "inputs")
    torch.manual_seed(seed)
    method = place(build(name, with_one_length(settings), inputs["low"].shape[1]), device)
    if not isinstance(method, Trainable):
        raise BenchError(f"the META of {name} says that it is trained, so its Method must extend Trainable")
    chosen = method.settings
    segment = load_segmenter(segmenter, device) if segmenter else no_segmenter
    method.setup(Aids(device, segment, pretrained_weights(chosen.pretrained)))

    poor = (real or data) / POOR
    wants_pool = importlib.import_module(f"fundusbench.methods.{name}").META.get("real")
    batches = Batches(
        Part(poor) if chosen.inputs == "real" else inputs,
        None if paired else Part(data / "targets"),
        chosen,
        seed,
        device,
        code,
        Part(poor) if wants_pool else None,
    )
    return Training(
        name,
        method,
        batches,
        steps_of(chosen, len(batches.rows)),
        seed,
        chosen.validations,
        Validation(method, Part(data / "validation"), device),
        chosen.precision,
        compile,
        SELECTED_BY[chosen.select_by],
        **step_options(method),
    )


def pretrained_weights(name: str | None) -> dict[str, Tensor]:
    if not name:
        return {}
    if not is_own_file(name):
        return pretrained.load(name)
    try:
        return load_file(Path(name).expanduser())
    except (OSError, SafetensorError) as error:
        raise BenchError(f"cannot read the pretrained weights {name} ({error})") from None


def step_options(method: Trainable) -> dict[str, Any]:
    """What its settings ask of each step."""
    chosen = method.settings
    options = {"max_gradient_norm": chosen.max_gradient_norm, "weight_average": chosen.weight_average}
    if not accumulates(chosen):
        return options
    for name, layer in method.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            raise BenchError(
                f"`micro_batch` would change the update, since the BatchNorm layer `{name}` normalises over "
                "the batch. Unset it, and lower `batch_size` if memory is short."
            )
    return options | {"pieces": partial(in_pieces, size=chosen.micro_batch)}


def in_pieces(batch: Batch, size: int) -> list[tuple[float, Batch]]:
    """Each with its share of the batch."""
    tensors = {name: value for name, value in vars(batch).items() if isinstance(value, Tensor)}
    pieces = []
    for start in range(0, len(batch.low), size):
        own = {name: tensor[start : start + size].clone() for name, tensor in tensors.items()}
        origin = Origin(own["low"], batch.names[start : start + size])
        pieces.append((len(own["low"]) / len(batch.low), Batch(**own, origin=origin)))
    return pieces


@dataclass
class Validation:
    """Gives the mean SSIM and, if it chooses the weights, the mean PSNR."""

    method: Trainable
    part: Part
    device: torch.device
    sample: list[Tensor] = field(default_factory=list)  # the latest inputs, outputs and originals of a few

    def __call__(self) -> dict[str, float]:
        settings, totals = self.method.settings, {"validation": 0.0, "validation_psnr": 0.0}
        self.sample = []
        with disable_tf32():
            for low, clean, mask in inference.batches(self.part, ["low", "clean", "mask"], self.device):
                size, output = low.shape[-1] // settings.scale, inference.enhance(self.method, low, mask)
                self.sample = self.sample or [images[:SHOWN] for images in (low, output, clean)]
                output, clean = inference.resized(output, size), inference.resized(clean, size)
                errors = (output - clean).square().mean((1, 2, 3)).clamp_min(1e-10)
                totals["validation"] += len(low) * ssim(output, clean).item()
                totals["validation_psnr"] -= 10 * errors.log10().sum().item()
        if settings.select_by != "psnr":
            del totals["validation_psnr"]
        return {column: total / len(self.part) for column, total in totals.items()}
