"""What a method changed in a small crop, and applying that to the photograph's own pixels."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from fundusbench.data.field import Field
from fundusbench.data.filters import Floats
from fundusbench.data.images import Image
from fundusbench.nn.tensors import to_tensor
from fundusbench.restoring.photograph import Sample
from fundusbench.restoring.view import SIDE, Region

STRIP = 32  # rows at a time, so that the work stays in the processor's cache
CELLS = 64  # the side of a map of gains that a guard has edited
CPU = torch.device("cpu")


class Change(NamedTuple):
    """Over the crop, each pixel becomes its matrix times its colour, plus its offset."""

    gains: Tensor  # 1×9×h×w
    offsets: Tensor  # 1×3×H×W, where white is 1

    def preview(self, image: Image) -> Image:
        changed = recoloured(to_tensor(image[None], CPU), self.gains) + resampled(self.offsets, len(image))
        return np.dstack(list((255 * changed[0].clamp(0, 1)).round().byte().numpy()))

    def towards(self, other: "Change", weight: Floats) -> "Change":
        """This change where `weight` is 0, and the other where it is 1."""
        share = torch.from_numpy(weight)[None, None]
        cells, side = max(CELLS, *self.gains.shape[2:]), max(SIDE, *self.offsets.shape[2:])
        # Gains and offsets can be large and cancel, so they get the same weight, at the gains' resolution.
        share = resampled(share, cells)
        return Change(
            resampled(self.gains, cells).lerp(resampled(other.gains, cells), share),
            resampled(self.offsets, side).lerp(resampled(other.offsets, side), resampled(share, side)),
        )

    def from_around(self, hole: Region, field: Region) -> "Change":
        """A smooth change that continues into the hole what this one does in the rest of the field."""
        known = torch.from_numpy(field & ~hole)[None, None].float()
        return Change(
            *(
                filled(
                    F.adaptive_avg_pool2d(resampled(maps, SIDE) * known, CELLS),
                    F.adaptive_avg_pool2d(known, CELLS),
                )
                for maps in self
            )
        )


def exposure(gain: float) -> Change:
    return Change(float(gain) * torch.eye(3).view(1, 9, 1, 1), torch.zeros(1, 3, 1, 1))


def resampled(maps: Tensor, side: int) -> Tensor:
    if maps.shape[2:] == (side, side):
        return maps
    return enlarging(maps.shape[2], side) @ maps @ enlarging(maps.shape[3], side).T


def recoloured(images: Tensor, gains: Tensor) -> Tensor:
    return (resampled(gains, images.shape[-1]).unflatten(1, (3, 3)) * images[:, None]).sum(2)


def filled(sums: Tensor, known: Tensor) -> Tensor:
    """Maps from their products with `known`. What is not known comes from ever coarser copies."""
    if sums.shape[-1] == 1:
        return sums / known.clamp_min(1e-6)
    coarse = filled(F.avg_pool2d(sums, 2), F.avg_pool2d(known, 2))
    return sums + (1 - known) * F.interpolate(coarse, scale_factor=2, mode="bilinear")


def continued(maps: Tensor, known: Tensor) -> Tensor:
    """Carry one image's `maps` a few pixels past the rim, where they are mixed with the black surround."""
    both = torch.cat([maps * known, known], 1)[0].permute(1, 2, 0).numpy()
    around = torch.from_numpy(cv2.blur(both, (7, 7), borderType=cv2.BORDER_CONSTANT))
    sums, counts = around.permute(2, 0, 1).split([3, 1])
    return maps.where(known, sums / counts.clamp_min(1e-6))


def bicubic(maps: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(maps[None].contiguous(), (height, width), mode="bicubic", antialias=True)[0]


@lru_cache(maxsize=16)
def enlarging(cells: int, side: int) -> Tensor:
    """The matrix that resamples `cells` values to `side`."""
    return bicubic(torch.eye(cells)[None], side, cells)[0]


def apply[Depth: Sample](
    image: NDArray[Depth], field: Field, gains: Tensor, offsets: Tensor
) -> NDArray[Depth]:
    """Within the field, each pixel becomes its own matrix times its colour, plus its own offset."""
    (left, top, right, bottom), (x, y, side) = field.box, field.square
    left, top, right, bottom = max(left, x), max(top, y), min(right, x + side), min(bottom, y + side)
    result, white = image.copy(), np.iinfo(image.dtype).max
    pixels = result[top:bottom, left:right]
    inside = field.frame_mask()[top:bottom, left:right]

    def enlarged(maps: Tensor) -> Callable[[slice, slice], Tensor]:
        """Any window of the maps at full size. NumPy is far faster than torch at such thin products."""
        wide = bicubic(maps, maps.shape[1], side)[..., left - x : right - x].numpy()
        down = enlarging(maps.shape[1], side)[top - y : bottom - y].numpy()

        def window(rows: slice, columns: slice) -> Tensor:
            cells = span(down[rows])
            return torch.from_numpy(down[rows, cells] @ wide[:, cells, columns])

        return window

    matrices_in, levels_in = enlarged(gains[0]), enlarged(white * offsets[0] + 0.5)
    for start in range(0, len(pixels), STRIP):
        rows = slice(start, start + STRIP)
        if not inside[rows].any():
            continue
        strip = rows, span(inside[rows])
        matrices, levels = matrices_in(*strip), levels_in(*strip)
        for column, colour in enumerate(cv2.split(pixels[strip])):
            levels.addcmul_(matrices[column::3], torch.from_numpy(colour).float())
        changed = cv2.merge(list(levels.clamp_(0, white).numpy().astype(image.dtype)))
        cv2.copyTo(changed, inside[strip], pixels[strip])
    return result


def span(values: NDArray) -> slice:
    """The columns from the first to the last that is not all 0."""
    used = np.flatnonzero(values.any(0))
    return slice(used[0], used[-1] + 1)
