"""Training batches. Each follows from the seed and the step alone."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from fundusbench.data.arrays import Part
from fundusbench.method import Batch, Origin
from fundusbench.nn.tensors import to_tensor
from fundusbench.settings import TrainingSettings

Stored = TypeVar("Stored")


class View(NamedTuple):
    """One stored image, and how it is flipped."""

    row: int
    upside_down: bool
    mirrored: bool

    def of(self, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return images[self.row, :: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1]


def shuffled(count: int, seed: int, step: int, batch_size: int) -> NDArray[np.int64]:
    """The indices of batch `step`, when every epoch visits all `count` images in a new order."""
    epochs, places = np.divmod(np.arange(batch_size) + step * batch_size, count)
    orders = {epoch: np.random.default_rng([seed, 0, epoch]).permutation(count) for epoch in set(epochs)}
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


class Batches:
    """Paired if `targets` is None. Otherwise the clean versions of the inputs are never opened."""

    def __init__(
        self, inputs: Part, targets: Part | None, settings: TrainingSettings, seed: int, device: torch.device
    ) -> None:
        self.inputs, self.targets = inputs, targets
        self.settings, self.seed, self.device = settings, seed, device
        self.stored = read_ahead(self.read, device)
        if targets:
            grades = np.array([row["grade"] for row in targets.rows])
            alike = {grade: np.flatnonzero(grades == grade) for grade in set(grades) if settings.match_grade}
            anyone = np.arange(len(targets))  # also for a grade that no target has
            self.candidates = [alike.get(row["grade"], anyone) for row in inputs.rows]

    def __call__(self, step: int) -> Batch:
        views, arrays = self.stored(step)
        tensors = {name: to_tensor(array, self.device) for name, array in arrays.items()}
        return Batch(**tensors, origin=Origin(tensors["low"], views))

    def read(self, step: int) -> tuple[tuple[View, ...], dict[str, NDArray[np.uint8]]]:
        """The views of the inputs, and each of the batch's tensors in 8 bits."""
        random = np.random.default_rng([self.seed, 1, step])
        chosen = shuffled(len(self.inputs), self.seed, step, self.settings.batch_size)
        if not self.targets:
            views = self.flipped(chosen, random)
            return views, stacked(self.inputs, ["low", "clean", "mask", "spots"], views)
        others = np.array([random.choice(self.candidates[index]) for index in chosen])
        views, other_views = self.flipped(chosen, random), self.flipped(others, random)
        return views, stacked(self.inputs, ["low", "mask"], views) | stacked(
            self.targets, ["clean"], other_views
        )

    def flipped(self, rows: NDArray[np.int64], random: np.random.Generator) -> tuple[View, ...]:
        flips = (random.random((len(rows), 2)) < 0.5) & self.settings.flips
        return tuple(View(row, *both) for row, both in zip(rows.tolist(), flips.tolist(), strict=True))


def stacked(part: Part, names: list[str], views: tuple[View, ...]) -> dict[str, NDArray[np.uint8]]:
    return {name: np.stack([view.of(part[name]) for view in views]) for name in names}
