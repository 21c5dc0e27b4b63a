"""Enhancing a whole photograph at its own size, with any method that the benchmark has trained.

The method sees the cropped eye at the size that it trained on. What it changed there is smooth next to
a camera's pixels, so the change is enlarged and applied to the original. The photograph is never resampled.
The guards in `restoring/` limit that change, whichever weights made it.
"""

from contextlib import nullcontext
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusbench.data.images import read_image, read_pixels
from fundusbench.errors import BenchError
from fundusbench.method import Enhancer, build, place
from fundusbench.nn.tensors import to_tensor
from fundusbench.plugins import discovery
from fundusbench.restoring.change import CPU, Change, apply, continued, exposure, recoloured
from fundusbench.restoring.photograph import Photograph, Sample
from fundusbench.restoring.reflections import overcorrected, without_glints
from fundusbench.restoring.retina import why_no_retina
from fundusbench.restoring.signal import LIT
from fundusbench.restoring.view import feathered
from fundusbench.training import inference
from fundusbench.training.checkpoint import load_released, load_trained, read_state
from fundusbench.util.paths import PACKAGE

__all__ = ["Photograph", "Restorer", "read_image", "read_pixels", "why_no_retina"]

SHIPPED = PACKAGE / "weights/relight/weights.safetensors"


class Restorer:
    """Call it with an H×W×3 array of 8-bit or 16-bit RGB, to get another like it. Threads may share one."""

    def __init__(self, weights: Path | str = SHIPPED) -> None:
        self.method, self.size = load_method(Path(weights))
        before, white = torch.get_rng_state(), torch.ones(1, 3, self.size, self.size)
        self.run(white, white[:, :1])
        # A method that draws noise takes turns with the one generator, so that its results repeat.
        self.turn = None if before.equal(torch.get_rng_state()) else Lock()

    def __call__[Depth: Sample](self, image: NDArray[Depth]) -> NDArray[Depth]:
        return self.enhance(Photograph(image))

    @torch.no_grad()
    def enhance[Depth: Sample](self, photograph: Photograph[Depth]) -> NDArray[Depth]:
        image, field = photograph.pixels, photograph.field
        result = apply(image, field, *guarded(self.change(photograph), photograph))
        if not np.ptp(image[::16, ::16], axis=2).any():  # a red-free photograph has no colour to restore
            np.copyto(result, result[..., 1:2].copy(), where=field.frame_mask()[..., None] > 0)
        return result

    def change(self, photograph: Photograph) -> Change:
        """What the method does to the crop."""
        view = photograph.view_at(self.size)
        # A method that knows the surround by its blackness must not take a dark part of the field for it.
        shown = np.maximum(without_glints(view.image, view.mask), view.mask[..., None] > 127)
        low, mask = (to_tensor(array[None], CPU) for array in (shown, view.mask))
        with self.turn or nullcontext(), torch.random.fork_rng([], enabled=bool(self.turn)):
            if self.turn:
                torch.default_generator.manual_seed(0)
            output, gains = self.run(low, mask)
        offsets = output - recoloured(low, gains)
        return Change(gains, continued(offsets, mask == 1))

    @torch.no_grad()
    def run(self, low: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The method's output and gains. Each call gets a copy of the input, which it may edit."""
        output = inference.enhance(self.method, low, mask)
        gains = inference.with_mask(self.method.gains, low, mask)
        if not isinstance(gains, Tensor) or gains.ndim != 4 or gains.shape[:2] != (1, 9):
            raise BenchError("gains() must return a tensor of the shape N×9×h×w")
        if not gains.isfinite().all():
            raise BenchError("gains() returned values that are not finite")
        return output.float(), gains.float()


def guarded(change: Change, photograph: Photograph) -> Change:
    """The change, less any dark mark that it makes of a reflection and any retina that it paints."""
    view, lost = photograph.view, photograph.no_signal
    output = change.preview(view.image)
    if (spoilt := overcorrected(view, output)).any():
        change = change.towards(change.from_around(spoilt, lost.field), feathered(spoilt, 6))
    if lost.shadow.any():  # it is brightened as the lit part is, so that it becomes no deeper than it was
        lit = lost.field & ~lost.shadow & (lost.light > LIT)
        gain = output[lit].sum() / view.image[lit].sum() if lit.any() else 1
        change = change.towards(exposure(max(gain, 1)), lost.shadow_weight())
    if lost.glare.any():
        change = change.towards(exposure(1), lost.glare_weight(view.image, change.preview(view.image)))
    return change


def load_method(weights: Path) -> tuple[Enhancer, int]:
    """A trained method, and the side of its images."""
    if not weights.is_file():
        raise BenchError(f"there is no file {weights}: give a run's model/weights.safetensors")
    state = read_state(weights)
    if not state.keys() >= {"method", "settings", "size", "weights"}:
        raise BenchError(f"{weights} holds no finished method: give a run's model/weights.safetensors")
    if (name := state["method"]) not in discovery.found("methods"):
        raise BenchError(f"{weights} needs methods/{name}.py: run this in the folder where it was trained")
    plugin = discovery.read_method(name)
    with torch.random.fork_rng([]):
        method = place(build(name, plugin.settings(state["settings"]), state["size"]), CPU)
    if plugin.meta.released:
        load_released(method, name, weights)
    else:
        load_trained(method, name, weights, state["weights"])
    return method, state["size"]
