"""Enhancing a whole photograph at its own size, with any method that the benchmark has trained.

The method sees the cropped eye at the size that it trained on. What it changed there is smooth next to
a camera's pixels, so the change is enlarged and applied to the original. The photograph is never resampled.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from threading import Lock
from typing import TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from fundusbench.data.field import Field, crop, find_field
from fundusbench.data.formats.colour import eight_bits
from fundusbench.data.images import Image, read_image, read_pixels, shrink
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer, build, place
from fundusbench.nn.tensors import to_tensor
from fundusbench.plugins import discovery
from fundusbench.training import inference
from fundusbench.training.checkpoint import load_trained, read_state
from fundusbench.util.paths import PACKAGE

__all__ = ["Restorer", "read_image", "read_pixels"]

SHIPPED = PACKAGE / "weights/relight/weights.safetensors"
STRIP = 32  # rows at a time, so that the work stays in the processor's cache
GLINT = 110  # grey levels above its surroundings, in a pixel's darkest channel
CPU = torch.device("cpu")

Depth = TypeVar("Depth", bound=np.uint8 | np.uint16)


class Restorer:
    """Call it with an H×W×3 array of 8-bit or 16-bit RGB, to get another like it. Threads may share one."""

    def __init__(self, weights: Path | str = SHIPPED) -> None:
        self.method, self.size = load_method(Path(weights))
        before, white = torch.get_rng_state(), torch.ones(1, 3, self.size, self.size)
        self.run(white, white[:, :1])
        # A method that draws noise takes turns with the one generator, so that its results repeat.
        self.turn = None if before.equal(torch.get_rng_state()) else Lock()

    @torch.no_grad()
    def __call__(self, image: NDArray[Depth]) -> NDArray[Depth]:
        image = np.ascontiguousarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype not in (np.uint8, np.uint16):
            raise BenchError(
                f"need an H×W×3 array of uint8 or uint16, not {list(image.shape)} of {image.dtype}"
            )
        seen = eight_bits(image)
        field = find_field(seen)
        result = apply(image, field, *self.change(seen, field))
        if not np.ptp(image[::16, ::16], axis=2).any():  # a red-free photograph has no colour to restore
            np.copyto(result, result[..., 1:2].copy(), where=field.frame_mask()[..., None] > 0)
        return result

    def change(self, image: Image, field: Field) -> tuple[Tensor, Tensor]:
        """The colour matrices and offsets over the crop that turn the method's input into its output."""
        view, inside = small_view(image, field, self.size)
        low, mask = (to_tensor(array[None], CPU) for array in (without_glints(view, inside), inside))
        with self.turn or nullcontext(), torch.random.fork_rng([], enabled=bool(self.turn)):
            if self.turn:
                torch.default_generator.manual_seed(0)
            output, gains = self.run(low, mask)
        scaled = F.interpolate(gains, self.size, mode="bicubic", antialias=True).unflatten(1, (3, 3))
        offsets = output - (scaled * low[:, None]).sum(2)
        return gains[0], continued(offsets, mask == 1)[0]

    @torch.no_grad()
    def run(self, low: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The method's output and gains. Each call gets a copy of the input, which it may edit."""
        output, gains = inference.enhance(self.method, low.clone(), mask), self.method.gains(low.clone())
        if not isinstance(gains, Tensor) or gains.ndim != 4 or gains.shape[:2] != (1, 9):
            raise BenchError("gains() must return a tensor of the shape N×9×h×w")
        if not gains.isfinite().all():
            raise BenchError("gains() returned values that are not finite")
        return output.float(), gains.float()


def load_method(weights: Path) -> tuple[Enhancer, int]:
    """A trained method, and the side of its images."""
    if not weights.is_file():
        raise BenchError(f"there is no file {weights}: give a run's model/weights.safetensors")
    state = read_state(weights)
    if not state.keys() >= {"method", "settings", "size", "weights"}:
        raise BenchError(f"{weights} holds no finished method: give a run's model/weights.safetensors")
    if (name := state["method"]) not in discovery.found("methods"):
        raise BenchError(f"{weights} needs methods/{name}.py: run this in the folder where it was trained")
    with torch.random.fork_rng([]):
        method = place(
            build(name, discovery.read_method(name).settings(state["settings"]), state["size"]), CPU
        )
    load_trained(method, name, weights, state["weights"])
    return method, state["size"]


def small_view(image: Image, field: Field, size: int) -> tuple[Image, Image]:
    """The crop and its mask, as the benchmark makes them."""
    mask = field.mask()
    return shrink(crop(image, field) & mask[..., None], size), shrink(mask, size)


def without_glints(view: Image, mask: Image) -> Image:
    """Paint out small white reflections, so that they come through as they are.

    A method takes them for dust spots, and what it subtracts leaves a dark mark that looks like a lesion.
    """
    wide, narrow = (np.ones((len(view) // part | 1,) * 2, np.uint8) for part in (16, 50))
    excess = cv2.morphologyEx(np.minimum.reduce(cv2.split(view)), cv2.MORPH_TOPHAT, wide)
    edges = cv2.morphologyEx(excess, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    sharp = cv2.dilate(edges, wide) > GLINT  # an optic cup can be as bright, but fades gradually
    glints = (excess > GLINT) & sharp & (cv2.erode(mask, wide, borderValue=(0,)) == 255)
    if not glints.any():
        return view
    return np.asarray(
        cv2.inpaint(view, cv2.dilate(glints.astype(np.uint8), narrow), 3, cv2.INPAINT_TELEA), np.uint8
    )


def continued(maps: Tensor, known: Tensor) -> Tensor:
    """Carry `maps` a few pixels past the field's rim, where they are mixed with the black surround."""
    both = torch.cat([maps * known, known], 1).contiguous(memory_format=torch.channels_last)
    sums, counts = F.avg_pool2d(both, 7, 1, 3).split([3, 1], 1)
    return maps.where(known, sums / counts.clamp_min(1e-6))


def enlarging(cells: int, side: int, start: int, end: int) -> Tensor:
    """Rows `start` to `end` of the matrix that resamples `cells` values to `side`."""
    return F.interpolate(torch.eye(cells)[None, None], (side, cells), mode="bicubic", antialias=True)[
        0, 0, start:end
    ]


def apply(image: NDArray[Depth], field: Field, gains: Tensor, offsets: Tensor) -> NDArray[Depth]:
    """Within the field, each pixel becomes its own matrix times its colour, plus its own offset."""
    (left, top, right, bottom), (x, y, side) = field.box, field.square
    left, top, right, bottom = max(left, x), max(top, y), min(right, x + side), min(bottom, y + side)
    result, white = image.copy(), np.iinfo(image.dtype).max
    pixels = result[top:bottom, left:right]
    inside = field.frame_mask()[top:bottom, left:right]

    def strips(maps: Tensor) -> Iterator[Tensor]:
        wide = maps @ enlarging(maps.shape[2], side, left - x, right - x).T
        for down in enlarging(maps.shape[1], side, top - y, bottom - y).split(STRIP):
            first, last = down.any(0).nonzero()[[0, -1], 0]
            yield down[:, first : last + 1] @ wide[:, first : last + 1]

    starts = range(0, len(pixels), STRIP)
    for start, matrices, levels in zip(starts, strips(gains), strips(white * offsets + 0.5), strict=True):
        rows = slice(start, start + STRIP)
        for column, colour in enumerate(cv2.split(pixels[rows])):
            levels.addcmul_(matrices[column::3], torch.from_numpy(colour).float())
        changed = cv2.merge(list(levels.clamp_(0, white).numpy().astype(image.dtype)))
        cv2.copyTo(changed, inside[rows], pixels[rows])
    return result
