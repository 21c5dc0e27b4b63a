"""A training step of each method at the paper's width and resolution, on a GPU if there is one.

The step lies in the last quarter of training, so TPOT's has the topology loss. Frozen networks have
random weights, which cost the same time as trained ones.
"""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch import Tensor

from benchmarks.material import SIZE, real_batch
from benchmarks.peers.steps import released_updates
from benchmarks.timing import Work, compare, measure
from fundusbench.method import Aids, Batch, Trainable, build
from fundusbench.nn.segmenters import Cascade
from fundusbench.nn.wasserstein import StructuralGAN
from fundusbench.plugins import discovery
from fundusbench.training.step import Training
from fundusbench.training.vessels import load_segmenter

GPU_BATCH = 16


def step(name: str, plain: bool, material: Path) -> Work:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layout = torch.contiguous_format if plain else torch.channels_last
    torch.backends.cudnn.benchmark = not plain
    plugin = discovery.read_method(name)
    settings = plugin.settings({"precision": "float32"} if plain else {})
    count = 2 if device.type == "cpu" else GPU_BATCH if name in ("otre", "tpot") else settings["batch_size"]
    side = SIZE * settings["scale"]

    torch.manual_seed(0)
    method = build(name, settings, side).to(device, memory_format=layout)  # type: ignore[call-overload]
    assert isinstance(method, Trainable)
    trunk = (
        torchvision.models.get_model(settings["pretrained"]).state_dict() if settings["pretrained"] else {}
    )
    method.setup(Aids(device, full_segmenter(material, device, layout), trunk))
    if plain and isinstance(method, StructuralGAN):
        method.updates = partial(released_updates, method)  # type: ignore[method-assign]
    batch = Batch(
        *(x.contiguous(memory_format=layout) for x in astuple(real_batch(material, count, side, device)))
    )
    training = Training(name, method, lambda _: batch, 1000, seed=0, precision=settings["precision"])

    def work() -> None:
        training.record.step = 755  # always the same, because CUNSB-RFIE's cost depends on a random draw
        for _ in range(settings.get("critic_updates", 1)):
            training.advance()

    return work


def full_segmenter(
    material: Path, device: torch.device, layout: torch.memory_format
) -> Callable[[Tensor], Tensor]:
    """Costs what the paper's S_N does, and gives the maps of a small trained one."""
    large = Cascade().eval().requires_grad_(False).to(device, memory_format=layout)  # type: ignore[call-overload]
    small = load_segmenter(material, device)
    return lambda images: small(images) + 0 * large(images)


def run(material: Path, names: list[str], threads: int) -> None:
    for name in names:
        ours, theirs = (measure(partial(step, name, plain, material), threads) for plain in (False, True))
        peer = "as released" if name in ("otre", "tpot") else "float32, default layout"
        compare(f"Training step, `{name}`", ours, peer, theirs)
