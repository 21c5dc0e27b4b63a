"""What every method must do, tried in seconds on drawn retinas."""

import math
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fundusbench.data.degradation.cofenet import draw, render, spot_mask
from fundusbench.data.images import shrink
from fundusbench.data.synthetic import draw_retina
from fundusbench.errors import BenchError
from fundusbench.method import Aids, Batch, Enhancer, Trainable, build, frozen, no_segmenter, place
from fundusbench.nn.tensors import to_tensor
from fundusbench.plugins.demands import require_trainable, takes
from fundusbench.plugins.discovery import MethodMeta, Plugin
from fundusbench.runtime.released import located
from fundusbench.settings import SegmenterSettings
from fundusbench.training.checkpoint import load_released, read_state, write_state
from fundusbench.training.inference import raw_output
from fundusbench.training.methods import pretrained_weights, step_options
from fundusbench.training.step import Training, parameters_of
from fundusbench.training.vessels import Segmenter

STEPS = 10


@cache
def drawn(patient: int) -> list[np.ndarray]:
    image, _, mask = draw_retina(0, patient, "left")
    draws = draw(0, str(patient))
    return [render(image, mask, draws), image, mask, spot_mask(draws)]


def drawn_batch(count: int, side: int, paired: bool, device: torch.device, real: bool = False) -> Batch:
    arrays = zip(*(drawn(patient % 4) for patient in range(count)), strict=True)
    low, clean, mask, spots = (
        to_tensor(np.stack([shrink(each, side) for each in kind]), device) for kind in arrays
    )
    batch = Batch(low, clean, mask, spots) if paired else Batch(low, clean.roll(1, 0), mask)
    return replace(batch, real=low.flip(0, 3), real_mask=mask.flip(0, 3)) if real else batch


def practice_run(
    plugin: Plugin[MethodMeta],
    settings: dict[str, Any],
    size: int,
    segmenter: SegmenterSettings,
    device: torch.device,
) -> Training[Batch]:
    """A training on one drawn batch, against an untrained S_N. It is good for checks and timing only."""
    side = size * settings["scale"]
    method = place(build(plugin.name, settings, side), device)
    if not isinstance(method, Trainable):
        raise BenchError("its META says that it is trained, so its Method must extend Trainable")
    weights = pretrained_weights(settings["pretrained"])
    method.setup(
        Aids(device, frozen(Segmenter(segmenter), device) if plugin.meta.segmenter else no_segmenter, weights)
    )
    paired, seen = plugin.meta.supervision == "paired", settings["crop_side"] or side
    batch = drawn_batch(settings["batch_size"], seen, paired, device, plugin.meta.real)
    return Training(
        plugin.name,
        method,
        lambda _: deepcopy(batch),
        STEPS,
        seed=0,
        rows=1,
        precision=settings["precision"],
        **step_options(method),
    )


def check(plugin: Plugin[MethodMeta], settings: dict[str, Any], size: int) -> Iterator[str]:
    """Yields each promise once it is shown to hold, and raises BenchError at the first that does not."""
    device, side = torch.device("cpu"), size * settings.get("scale", 1)
    if plugin.meta.trained:
        require_trainable(plugin, settings, side)
    batch = drawn_batch(2, takes(plugin, settings, side).at_least(side), True, device)
    low, mask = batch.low, batch.mask
    torch.manual_seed(0)
    method = build(plugin.name, settings, side)
    if released := plugin.meta.released:
        load_released(method, plugin.name, located(released.weights))
        yield "its released weights load"
    output_of(place(method, device), low, mask)
    yield "enhance() keeps the shape, and stays between 0 and 1"
    if not plugin.meta.trained:
        return

    group, in_pieces = settings["group_size"], (settings["micro_batch"] or math.inf) < settings["batch_size"]
    two_groups = {"batch_size": 2 * group, "micro_batch": group if in_pieces else None}
    training = practice_run(plugin, settings | two_groups, size, SegmenterSettings(width=4, depth=2), device)
    before = deepcopy([parameters_of(each) for each in training.optimizers.values()])
    assert isinstance(training.learner, Trainable)
    untrained = output_of(training.learner, low, mask)
    for _ in range(STEPS):
        training.advance()
    yield f"{STEPS} training steps have finite losses"

    for (name, optimizer), earlier in zip(training.optimizers.items(), before, strict=True):
        if all(map(torch.equal, parameters_of(optimizer), earlier)):
            raise BenchError(f"the optimiser `{name}` changed no weight: does updates() yield a loss for it?")
    trained = output_of(training.learner, low, mask)
    if trained.equal(untrained):
        raise BenchError("training left the output of enhance() as it was")
    yield "training changes the weights and the output"

    with tempfile.TemporaryDirectory() as folder:
        write_state(path := Path(folder, "weights.safetensors"), {"weights": training.learner.weights()})
        method.load_state_dict(method.state_dict() | read_state(path)["weights"])
    if not output_of(method, low, mask).equal(trained):
        raise BenchError("saved weights give another output: keep all state in parameters and buffers")
    yield "saved weights give the same output"


def output_of(method: Enhancer, low: Tensor, mask: Tensor) -> Tensor:
    torch.manual_seed(0)
    output = raw_output(method, low, mask)
    if not (output.min() >= 0 and output.max() <= 1):
        raise BenchError(
            f"enhance() gave values from {output.min():.3g} to {output.max():.3g}, not from 0 to 1"
        )
    return output
