"""Training batches. Each follows from the seed and the step alone."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from fundusbench.data.arrays import Part
from fundusbench.data.degradation.cofenet import draw, spot_mask
from fundusbench.data.images import shrink
from fundusbench.errors import BenchError
from fundusbench.method import Batch, Origin
from fundusbench.nn.tensors import to_tensor
from fundusbench.settings import TrainingSettings
from fundusbench.training.degrading import Faults, degraded, faults_of

Stored = TypeVar("Stored")


class View(NamedTuple):
    """One stored image, and how it is flipped."""

    row: int
    upside_down: bool
    mirrored: bool

    def of(self, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return images[self.row, :: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1]


class Crop(NamedTuple):
    """A square of an image that has been enlarged."""

    enlarged: int
    top: int
    left: int
    side: int

    @classmethod
    def draw(cls, whole: int, settings: TrainingSettings, random: np.random.Generator) -> Self:
        enlarged, side = round(whole * random.choice(settings.zooms or [1])), settings.crop_side or whole
        top, left = random.integers(enlarged - side + 1, size=2).tolist()
        return cls(enlarged, top, left, side)

    def of(self, images: Tensor) -> Tensor:
        if self.enlarged != images.shape[-1]:
            is_map = images.shape[1] == 1  # which must not ring
            images = F.interpolate(images, self.enlarged, mode="bilinear" if is_map else "bicubic")
        return images[..., self.top : self.top + self.side, self.left : self.left + self.side].clamp(0, 1)


def shuffled(count: int, seed: int, step: int, batch_size: int, order: int = 0) -> NDArray[np.int64]:
    """The indices of batch `step`, when every epoch visits all `count` images in a new order."""
    epochs, places = np.divmod(np.arange(batch_size) + step * batch_size, count)
    orders = {epoch: np.random.default_rng([seed, order, epoch]).permutation(count) for epoch in set(epochs)}  # type: ignore[arg-type]
    return np.array([orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)])


def read_ahead(read: Callable[[int], Stored], device: torch.device) -> Callable[[int], Stored]:
    """`read` by step. For a GPU, a thread reads the next step's images while this step is at work.

    Each result is handed out once, so a method that edits its batch changes no other.
    """
    if device.type == "cpu":
        return read
    reader = ThreadPoolExecutor(1)
    ahead: dict[int, Future[Stored]] = {}

    def take(step: int) -> Stored:
        wanted = ahead.get(step) or reader.submit(read, step)
        ahead.clear()
        ahead[step + 1] = reader.submit(read, step + 1)
        return wanted.result()

    return take


class Read(NamedTuple):
    """What the CPU prepares for one batch."""

    views: tuple[View, ...]  # of the inputs
    arrays: dict[str, NDArray[np.uint8]]  # by the batch's field
    faults: list[Faults]  # for fresh degradations


class Batches:
    """Paired if `targets` is None. Otherwise a method never gets the clean versions of the inputs."""

    def __init__(
        self,
        inputs: Part,
        targets: Part | None,
        settings: TrainingSettings,
        seed: int,
        device: torch.device,
        code: str = "111",
        real: Part | None = None,
    ) -> None:
        """`code` is the type of fresh degradations, and `real` the pool for `Batch.real`."""
        self.inputs, self.targets, self.real = inputs, targets, real
        self.settings, self.seed, self.device, self.code = settings, seed, device, code
        self.stored = read_ahead(self.read, device)
        quality = settings.real_quality
        self.rows = rows_of(inputs, quality) if settings.inputs == "real" else np.arange(len(inputs))
        if real is not None:
            self.real_rows = rows_of(real, quality)
        if targets:
            grades = np.array([row["grade"] for row in targets.rows])
            alike = {grade: np.flatnonzero(grades == grade) for grade in set(grades) if settings.match_grade}
            anyone = np.arange(len(targets))  # also for a grade that no target has
            self.candidates = [alike.get(row["grade"], anyone) for row in inputs.rows]

    def __call__(self, step: int) -> Batch:
        views, arrays, faults = self.stored(step)
        tensors = {name: to_tensor(array, self.device) for name, array in arrays.items()}
        if faults:
            tensors["low"] = degraded(tensors["low"], tensors["mask"], faults, self.code)
        if cropped := self.settings.zooms or self.settings.crop_side:
            tensors = self.cropped(tensors, np.random.default_rng([self.seed, 2, step]))
        # Only a stored image ever comes again.
        return Batch(**tensors, origin=None if faults or cropped else Origin(tensors["low"], views))

    def read(self, step: int) -> Read:
        settings, random = self.settings, np.random.default_rng([self.seed, 1, step])
        group = settings.group_size
        chosen = self.rows[shuffled(len(self.rows), self.seed, step, settings.batch_size // group)]
        others = [random.choice(self.candidates[row]) for row in chosen.repeat(group)] if self.targets else []
        views = tuple(view for view in self.flipped(chosen, random) for _ in range(group))

        if settings.fresh_degradations:
            arrays, faults = self.fresh(views, step)
        else:
            names = ["low", "mask"] if self.targets else ["low", "mask", "spots"]
            arrays, faults = {name: stacked(self.inputs[name], views) for name in names}, []
        if self.targets:
            arrays["clean"] = stacked(self.targets["clean"], self.flipped(np.array(others), random))
        else:
            arrays["clean"] = stacked(self.inputs["clean"], views)
        if self.real is not None:
            places = shuffled(len(self.real_rows), self.seed, step, settings.batch_size, order=3)
            real = self.flipped(self.real_rows[places], random)
            arrays |= {"real": stacked(self.real["low"], real), "real_mask": stacked(self.real["mask"], real)}
        return Read(views, arrays, faults)

    def fresh(self, views: tuple[View, ...], step: int) -> tuple[dict[str, NDArray[np.uint8]], list[Faults]]:
        """Here `low` is still clean: the device applies the faults."""
        clean, mask = (stacked(self.inputs[name], views) for name in ("clean", "mask"))
        draws = [draw(self.seed, f"fresh/{step}/{place}", self.code) for place in range(len(views))]
        arrays, side = {"low": clean, "mask": mask}, clean.shape[1]
        if not self.targets:
            arrays["spots"] = np.stack([shrink(spot_mask(each), side) for each in draws])
        return arrays, [faults_of(each, side) for each in draws]

    def flipped(self, rows: NDArray[np.int64], random: np.random.Generator) -> tuple[View, ...]:
        flips = (random.random((len(rows), 2)) < 0.5) & self.settings.flips
        return tuple(View(row, *both) for row, both in zip(rows.tolist(), flips.tolist(), strict=True))

    def cropped(self, tensors: dict[str, Tensor], random: np.random.Generator) -> dict[str, Tensor]:
        """All that shows one photograph is cropped alike, and so is a group."""
        settings, side = self.settings, tensors["low"].shape[-1]

        def crops(alike: int) -> list[Crop]:
            drawn = (Crop.draw(side, settings, random) for _ in range(settings.batch_size // alike))
            return [crop for crop in drawn for _ in range(alike)]

        chosen = dict.fromkeys(tensors, crops(settings.group_size))
        if self.targets:
            chosen["clean"] = crops(1)
        chosen["real"] = chosen["real_mask"] = crops(1)
        return {
            name: torch.cat(
                [crop.of(image) for crop, image in zip(chosen[name], images.split(1), strict=True)]
            )
            for name, images in tensors.items()
        }


def stacked(images: NDArray[np.uint8], views: tuple[View, ...]) -> NDArray[np.uint8]:
    return np.stack([view.of(images) for view in views])


def rows_of(poor: Part, quality: str) -> NDArray[np.int64]:
    rows = np.flatnonzero([quality in ("poor", row["quality"]) for row in poor.rows])
    if not len(rows):
        raise BenchError(
            f"the training patients have no {quality} photograph: add some, or change `real_quality`"
        )
    return rows
