"""Drawn retinas, narrow networks and random trunks: a real training that needs no data set or download."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models

from fundusbench.data.arrays import COLUMNS, write_arrays
from fundusbench.data.images import shrink
from fundusbench.method import Batch
from fundusbench.plugins.contract import drawn
from fundusbench.settings import SegmenterSettings, Values
from fundusbench.training.methods import POOR, method_training
from fundusbench.training.step import Training
from fundusbench.training.vessels import Segmenter, load_segmenter
from fundusbench.util.files import replacing_folder, write_rows
from fundusbench.util.paths import PACKAGE

Segment = Callable[[Tensor], Tensor]
VESSELS = PACKAGE / "weights/vessels"  # a small trained segmenter

WASSERSTEIN: Values = {"widths": [4, 6, 8], "critic_width": 4}
NARROW: dict[str, Values] = {
    "tpot": WASSERSTEIN,
    "cofenet": {"width": 4, "blocks": 1, "encoder_blocks": [1, 1, 1, 1], "pretrained": None, "scale": 1},
    "context_ot": {**WASSERSTEIN, "pretrained": "resnet18"},
    "cunsb": {"width": 4, "blocks": 1, "init_gain": 1},
    "cyclegan": {**WASSERSTEIN, "history": 3},
    "gfenet": {"widths": [4, 8]},
    "isecret": {"width": 4, "blocks": 1, "critic_width": 4, "patches": 16},
    "led": {"scale": 1, "widths": [8, 16], "blocks": 1, "groups": 2, "stride": 400, "warm_up": 0},
    "otre": WASSERSTEIN,
    "ott": WASSERSTEIN,
    "pcenet": {"widths": [4, 4, 8, 8], "group_size": 2},
    "relight": {"lighting_widths": [16, 16], "detail_widths": [8, 16], "patterns": 4},
    "scrnet": {"widths": [4, 8]},
    "wgan": WASSERSTEIN,
}
"""What each trained method changes in its published settings, to be small."""

PATIENTS = {"inputs": range(5), "targets": range(5, 8), "validation": range(8, 10), POOR: range(10, 13)}


def write_parts(folder: Path, side: int) -> Path:
    """The folder that `method_training` reads."""
    for part, patients in PATIENTS.items():
        quality = "usable" if part == POOR else "good"
        rows = [{"image": each, "patient": each, "quality": quality, "grade": each % 2} for each in patients]
        write_rows(folder / part / "images.csv", COLUMNS, rows)
        write_arrays(folder / part, len(rows), (arrays(patient, side) for patient in patients))
    return folder


def arrays(patient: int, side: int) -> dict[str, np.ndarray]:
    kinds = zip(("low", "clean", "mask", "spots"), drawn(patient), strict=True)
    return {kind: shrink(array, side) for kind, array in kinds}


def random_trunk(name: str | None) -> dict[str, Tensor]:
    """Stands in for ImageNet weights, at the same cost."""
    if name and name.startswith("vgg"):  # its classifier is unused, and would take seconds to draw
        layers = models.vgg.make_layers(models.vgg.cfgs[{"vgg16": "D", "vgg19": "E"}[name]])
        for layer in layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        return layers.state_dict(prefix="features.")
    return models.get_model(name).state_dict() if name else {}


def drawn_training(
    name: str,
    changes: Values,
    folder: Path,
    size: int,
    device: torch.device,
    segmenter: Segment | None = None,
) -> Training[Batch]:
    """A method with its published settings but for `changes`. `folder` keeps the drawn photographs."""
    module = importlib.import_module(f"fundusbench.methods.{name}")
    settings = module.Settings(**changes)
    side = size * settings.scale
    if not (data := folder / f"{side}px").exists():
        with replacing_folder(data) as partial:
            write_parts(partial, side)
    with (
        patch("fundusbench.nn.pretrained.load", random_trunk),
        patch(
            "fundusbench.training.methods.load_segmenter",
            lambda *_: segmenter or load_segmenter(VESSELS, device),
        ),
    ):
        return method_training(
            name, changes, module.META["supervision"] == "paired", 0, data, VESSELS, device
        )


def paper_segmenter(
    device: torch.device, layout: torch.memory_format = torch.channels_last, maps: Path = VESSELS
) -> Segment:
    """Costs what the paper's S_N does, and gives the maps of the small trained one in the folder `maps`."""
    large = Segmenter(SegmenterSettings(network="cascade", width=32)).eval().requires_grad_(False)
    large.to(device, memory_format=layout)  # type: ignore[call-overload]
    small = load_segmenter(maps, device)
    return lambda images: small(images) + 0 * large(images)


def wake(network: nn.Module) -> None:
    """Give values to layers that start at zero, which would hide all before them from the gradient."""
    values = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        if weight.ndim > 1 and not weight.any():
            weight.detach().copy_(0.02 * torch.randn(weight.shape, generator=values))


def go_late(training: Training[Any]) -> None:
    """To a step at which TPOT has its topology term and WGAN's generator its turn, far from validation."""
    training.record.step, training.rows = training.steps * 3 // 20 * 5 + 4, 1
