"""Does a GPU compute what the CPU does? Narrow networks, the same random numbers, and no TF32."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from benchmarks.drawn import NARROW, arrays, drawn_training, go_late, random_trunk, wake
from fundusbench.method import Enhancer
from fundusbench.nn.tensors import to_tensor
from fundusbench.precision import disable_tf32
from fundusbench.settings import SegmenterSettings, Values
from fundusbench.training import inference
from fundusbench.training.step import Training
from fundusbench.training.vessels import segmenter_training

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
STILL: Values = {"batch_size": 2, "learning_rate": 1e-12}  # so that one update's rounding reaches no other


class Results(NamedTuple):
    output: Tensor
    losses: Tensor
    gradients: Tensor


class Differences(NamedTuple):
    """Each is the norm of the GPU's difference from the CPU, as a share of the norm of the CPU's result."""

    output: float
    losses: float | None = None
    gradients: float | None = None

    @property
    def agree(self) -> bool:
        return all(found is None or found <= limit for found, limit in zip(self, LIMITS, strict=True))  # type: ignore[operator]


LIMITS = Differences(output=1e-4, losses=1e-3, gradients=2e-2)


class CpuRandomness(TorchDispatchMode):
    """Draws all random numbers on the CPU and in one layout, so that both devices get the same."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs)
        on_cpu = tree_map_only(Tensor, lambda each: copied(each, CPU), args)
        drawn = func(*on_cpu, **(kwargs | {"device": CPU} if "device" in kwargs else kwargs))
        if func._schema.is_mutable:
            return args[0].copy_(drawn)
        return copied(drawn, kwargs.get("device") or getattr(args[0], "device", CPU))


def copied(tensor: Tensor, device: torch.device) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor)


def stepped(training: Training[Any], output: Callable[[], Tensor]) -> Results:
    wake(training.learner)
    go_late(training)
    with CpuRandomness(), disable_tf32():
        training.advance()
        made = output()
    training.read_losses()
    losses = torch.tensor([values[0] for values in training.record.pending.values()])
    gradients = [each.grad.flatten() for each in training.learner.parameters() if each.grad is not None]
    return Results(made.detach().cpu(), losses, torch.cat(gradients).cpu())


def difference(on_cpu: Tensor, on_gpu: Tensor) -> float:
    return ((on_gpu - on_cpu).norm() / on_cpu.norm()).item()


def of_method(name: str, folder: Path, size: int) -> Differences:
    def on(device: torch.device) -> Results:
        training = drawn_training(
            name, {**NARROW[name], **STILL, "precision": "float32"}, folder, size, device
        )
        method, batch = training.learner, training.batches(0)
        assert isinstance(method, Enhancer)
        return stepped(training, lambda: inference.enhance(method, batch.low, batch.mask))

    return Differences(*map(difference, on(CPU), on(CUDA)))


def of_segmenter(size: int) -> Differences:
    settings = SegmenterSettings.model_validate({"network": "cascade", "width": 4, "depth": 2, **STILL})
    examples = [(each["clean"], each["spots"]) for each in (arrays(0, size), arrays(1, size))]

    def on(device: torch.device) -> Results:
        training = segmenter_training("segmenter", examples, settings, 0, device)
        return stepped(training, lambda: training.learner.eval()(to_tensor(examples[0][0][None], device)))

    return Differences(*map(difference, on(CPU), on(CUDA)))


def of_lpips(size: int) -> Differences:
    distance = importlib.import_module("fundusbench.eval.lpips").distance  # nothing else needs that package
    images = arrays(0, size)
    with patch("fundusbench.nn.pretrained.load", return_value=random_trunk("vgg16")):
        on_cpu, on_gpu = (distance(images["low"], images["clean"], device) for device in (CPU, CUDA))
    return Differences(abs(on_gpu / on_cpu - 1))
