"""Training batches. Each follows from the seed and the step alone."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fundusbench.data.arrays import Part
from fundusbench.method import Batch
from fundusbench.nn.tensors import to_tensor
from fundusbench.settings import TrainingSettings


def shuffled(count: int, seed: int, step: int, batch_size: int) -> NDArray[np.int64]:
    """The indices of batch `step`, when every epoch visits all `count` images in a new order."""
    epochs, places = np.divmod(np.arange(batch_size) + step * batch_size, count)
    orders = {epoch: np.random.default_rng([seed, 0, epoch]).permutation(count) for epoch in set(epochs)}
    return np.array([orders[epoch][place] for epoch, place in zip(epochs, places, strict=True)])


class Batches:
    """Paired if `targets` is None. Otherwise the clean versions of the inputs are never opened."""

    def __init__(
        self, inputs: Part, targets: Part | None, settings: TrainingSettings, seed: int, device: torch.device
    ) -> None:
        self.inputs, self.targets = inputs, targets
        self.settings, self.seed, self.device = settings, seed, device
        if targets:
            grades = np.array([row["grade"] for row in targets.rows])
            alike = {grade: np.flatnonzero(grades == grade) for grade in set(grades) if settings.match_grade}
            anyone = np.arange(len(targets))  # also for a grade that no target has
            self.candidates = [alike.get(row["grade"], anyone) for row in inputs.rows]

    def __call__(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, 1, step])
        chosen = shuffled(len(self.inputs), self.seed, step, self.settings.batch_size)
        if not self.targets:
            return Batch(*self.take(self.inputs, ["low", "clean", "mask", "spots"], chosen, random))
        others = np.array([random.choice(self.candidates[index]) for index in chosen])
        low, mask = self.take(self.inputs, ["low", "mask"], chosen, random)
        (clean,) = self.take(self.targets, ["clean"], others, random)
        return Batch(low, clean, mask)

    def take(
        self, part: Part, names: list[str], indices: NDArray[np.int64], random: np.random.Generator
    ) -> list[Tensor]:
        flips = (random.random((len(indices), 2)) < 0.5) & self.settings.flips
        views = [
            (index, *(slice(None, None, -1 if flip else 1) for flip in both))
            for index, both in zip(indices, flips, strict=True)
        ]
        return [to_tensor(np.stack([part[name][view] for view in views]), self.device) for name in names]
