"""Running a method on stored images."""

import inspect
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fundusbench.data.arrays import Part
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer
from fundusbench.nn.tensors import to_tensor

BATCH_SIZE = 8


def with_mask(function: Callable[..., Tensor], low: Tensor, mask: Tensor) -> Tensor:
    """Call a method's `enhance` or `gains`, with the mask if it has a parameter of that name.

    It gets copies, so it cannot change the images that others go on to use.
    """
    if "mask" in inspect.signature(function).parameters:
        return function(low.clone(), mask=mask.clone())
    return function(low.clone())


@torch.no_grad()
def raw_output(method: Enhancer, low: Tensor, mask: Tensor) -> Tensor:
    output = with_mask(method.eval().enhance, low, mask)
    if not isinstance(output, Tensor):
        kind = "None" if output is None else f"a value of type {type(output).__name__}"
        advice = ": convert it with torch.from_numpy" if isinstance(output, np.ndarray) else ""
        raise BenchError(f"enhance() returned {kind}, and must return a tensor{advice}")
    if output.shape != low.shape:
        raise BenchError(f"enhance() made the shape {list(output.shape)} from {list(low.shape)}")
    return output


@torch.no_grad()
def enhance(method: Enhancer, low: Tensor, mask: Tensor, padded: int | None = None) -> Tensor:
    """With `padded`, the method sees the images in the middle of a black square of that side."""
    side = low.shape[-1]
    if padded and padded > side:
        before = (padded - side) // 2
        margins, middle = (before, padded - side - before) * 2, slice(before, before + side)
        return enhance(method, F.pad(low, margins), F.pad(mask, margins))[..., middle, middle]
    output = raw_output(method, low, mask).to(low.device)
    if not output.isfinite().all():
        raise BenchError("enhance() returned values that are not finite")
    return (output * (mask > 0) if method.masks_output else output).clamp(0, 1)


def resized(images: Tensor, size: int) -> Tensor:
    return (
        images if images.shape[-1] == size else F.interpolate(images, size, mode="bilinear", antialias=True)
    )


def batches(part: Part, names: list[str], device: torch.device) -> Iterator[list[Tensor]]:
    """In order, and seeded, for methods whose output is random."""
    torch.manual_seed(0)
    for start in range(0, len(part), BATCH_SIZE):
        yield [to_tensor(part[name][start : start + BATCH_SIZE], device) for name in names]
