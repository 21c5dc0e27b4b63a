"""The interface between a method and the benchmark.

Every image tensor is N×3×H×W, RGB, float32, from 0 to 1. Masks and maps are N×1×H×W.
"""

import importlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import Optimizer

from fundusbench.errors import BenchError
from fundusbench.settings import Strict, TrainingSettings, Values

Update = tuple[str, dict[str, Tensor]]
"""An optimiser's name, and the weighted loss terms that it is to minimise."""

BatchType = TypeVar("BatchType")


@dataclass(frozen=True)
class Origin:
    """Freshly read images. Within one training, images of the same name are equal."""

    images: Tensor
    names: tuple[Hashable, ...]


@dataclass(frozen=True)
class Batch:
    low: Tensor  # degraded images
    clean: Tensor  # paired: the originals of `low`; unpaired: photographs of other patients
    mask: Tensor  # the field of view of `low`
    spots: Tensor | None = None  # paired only: where the degradation put its spots
    real: Tensor | None = field(default=None, kw_only=True)  # real poor photographs, if META asks for them
    real_mask: Tensor | None = field(default=None, kw_only=True)  # and their fields of view
    origin: Origin | None = field(default=None, kw_only=True)  # of `low`

    @property
    def names(self) -> tuple[Hashable, ...]:
        """One for each image of `low`, to remember results by. There are none once `low` has been edited."""
        origin = self.origin
        return origin.names if origin and origin.images is self.low and not self.low._version else ()


@dataclass(frozen=True)
class Progress:
    step: int
    fraction: float  # of the whole training, from 0 up to 1
    logged: bool = False  # whether this step ends a row of the history
    notes: dict[str, Tensor] = field(default_factory=dict)  # further values for that row


def no_segmenter(images: Tensor) -> Tensor:
    raise BenchError('this method uses the segmenter: add "segmenter": True to its META')


@dataclass(frozen=True)
class Aids:
    """What a method may use while it trains. None of it is saved with the method's weights."""

    device: torch.device
    segmenter: Callable[[Tensor], Tensor] = no_segmenter  # frozen S_N, giving vessel probabilities
    pretrained: dict[str, Tensor] = field(default_factory=dict)  # what `Settings.pretrained` names


class Enhancer(nn.Module):
    """Enough for a classical or pretrained method."""

    masks_output = False  # whether the method is defined to blacken all outside the field of view

    def __init__(self, settings: Any, size: int) -> None:
        """`size` is the side of the images, or of the crops, that the method will train on."""
        super().__init__()
        self.settings = settings

    def enhance(self, low: Tensor, *_: Any, **__: Any) -> Tensor:
        """Define it as `enhance(self, low)`, or as `enhance(self, low, mask)` to get the field of view."""
        raise NotImplementedError

    def load_released(self, weights: Path) -> None:
        """For a method whose META has `released`. Override it if the file names its tensors otherwise."""
        self.load_state_dict(load_file(weights))

    def gains(self, low: Tensor, *_: Any, **__: Any) -> Tensor:
        """For `fundusbench enhance`: what becomes of detail that is finer than the pixels of `low`.

        The result is a 3×3 colour matrix for each cell of a grid, N×9×h×w. By default detail stays as it is.
        Like `enhance`, it may take `mask`.
        """
        return torch.eye(3, device=low.device).view(1, 9, 1, 1).expand(len(low), -1, -1, -1)


class Learner(nn.Module, Generic[BatchType]):
    """Anything that the shared loop can train.

    The loop seeds torch before every step and saves `state_dict()`. A learner that draws its random
    numbers from torch, and keeps its state in parameters and buffers, therefore resumes exactly.
    """

    training_only: tuple[str, ...] = ()  # submodules that checkpoints hold, and the final weights do not

    def weights(self) -> dict[str, Tensor]:
        state = self.state_dict()
        return {key: state[key] for key in state if key.partition(".")[0] not in self.training_only}

    def optimizers(self) -> dict[str, Optimizer]:
        raise NotImplementedError

    def schedule(self, fraction: float) -> float:
        """The factor on every learning rate, after `fraction` of the training."""
        return 1.0

    def updates(self, batch: BatchType, progress: Progress) -> Iterator[Update]:
        """Yield one update at a time. The loop has stepped its optimiser when this resumes."""
        raise NotImplementedError


class Trainable(Enhancer, Learner[Batch]):
    """A method that learns from the benchmark's photographs."""

    def setup(self, aids: Aids) -> None:
        """Called once before training, on the device and before any checkpoint is loaded."""


def frozen(network: nn.Module, device: torch.device) -> Callable[[Tensor], Tensor]:
    """`network` as a plain function: gradients pass through it, but it is never trained or saved."""
    network.eval().requires_grad_(False)
    return place(network, device).__call__


Placed = TypeVar("Placed", bound=nn.Module)


def place(network: Placed, device: torch.device) -> Placed:
    """Move `network` to `device`, in the memory layout in which convolutions run fastest."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def build(name: str, settings: Values, size: int) -> Enhancer:
    """The class `Method` of `methods/<name>.py`, with fresh weights, for whole images of the side `size`."""
    module = importlib.import_module(f"fundusbench.methods.{name}")
    chosen = getattr(module, "Settings", Strict)(**settings)
    return module.Method(chosen, (isinstance(chosen, TrainingSettings) and chosen.crop_side) or size)
