"""Teaching `SecondView`, on small crops of two views of one eye."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from fundusbench.methods._muon import Muon
from fundusbench.methods._second_view import WINDOW, Detail, SecondView, local_mean
from fundusbench.methods._simulation import uniform
from fundusbench.methods.relight import trapezium
from torch import Tensor
from torch.optim import Optimizer

from fundusbench.data.arrays import Part
from fundusbench.method import Learner, Progress, Update
from fundusbench.nn.tensors import to_images, to_tensor

from .faults import hazy, through_a_poor_camera
from .lesions import drawn_lesions
from .photographs import DEVICE, SIZE

CROP, REAL, SIMULATED = 80, 14, 2  # a crop's side, and how many of each kind a batch has
CLEAR = 0.03  # a teacher with less contrast counts for less


class Views(NamedTuple):
    low: Tensor
    mask: Tensor
    teacher: Tensor  # green alone
    teacher_mask: Tensor


def simulated_views(sharp: Part) -> dict[str, np.ndarray]:
    """A good photograph teaches about a spoilt copy of itself. These bring in other cameras."""
    lows = []
    for clean, mask in zip(sharp["clean"], sharp["mask"], strict=True):
        image, field = to_tensor(clean[None], DEVICE), to_tensor(mask[None], DEVICE)
        lows.append(to_images(through_a_poor_camera(hazy(image, field), field))[0])
    masks = sharp["mask"]
    return {"low": np.stack(lows), "mask": masks, "teacher": sharp["clean"][..., 1], "teacher_mask": masks}


def crop_of(views: Part | dict[str, np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """One that is mostly in both views."""
    while True:
        index, (top, left) = random.integers(len(views["low"])), random.integers(SIZE - CROP + 1, size=2)
        low, mask, teacher, known = (
            views[name][index, top : top + CROP, left : left + CROP] for name in Views._fields
        )
        if (mask & known).mean() > 160:
            turns, step = int(random.integers(4)), random.choice([-1, 1])
            return [np.rot90(each, turns)[::step] for each in (low, mask, teacher, known)]


def crops(real: Part, simulated: dict[str, np.ndarray], earlier: int, step: int) -> Views:
    """`earlier` is the number of steps in earlier rounds."""
    random = np.random.default_rng(earlier + step)
    chosen = [crop_of(real if index < REAL else simulated, random) for index in range(REAL + SIMULATED)]
    return Views(*(to_tensor(np.stack(arrays), DEVICE).contiguous() for arrays in zip(*chosen, strict=True)))


class Revealing(Learner[Views]):
    def __init__(self) -> None:
        super().__init__()
        self.lambda_vessels = 0.0
        self.second_view = SecondView()

    def optimizers(self) -> dict[str, Optimizer]:
        return {"reveal": Muon(self.parameters(), 3e-3, "auto")}

    def schedule(self, fraction: float) -> float:
        return trapezium(fraction)

    def updates(self, batch: Views, progress: Progress) -> Iterator[Update]:
        """Drawn lesions go into both views, so that it does not take every spot for dust."""
        within = (batch.mask == 1).float()
        both = within * (batch.teacher_mask == 1)
        gains = drawn_lesions(batch.low, 0.15, SIZE)[0] ** uniform(0.3, 1, batch.low)
        low = (batch.low * gains * uniform(-0.2, 0.2, batch.low, 3).exp()).clamp(0, 1)
        teacher = Detail.of(batch.teacher * gains[:, 1:2], both)
        weights = both * (teacher.contrast / CLEAR).clamp_max(1).sqrt()
        expected = self.second_view(detail := Detail.of(low, within), within)
        errors = {"error": (expected - teacher.pattern).square()}
        if self.lambda_vessels:
            agreement = vessel_agreement(expected * detail.contrast.sqrt(), teacher.band, both)
            errors["vessels"] = self.lambda_vessels * (1 - agreement)
        yield "reveal", {name: (weights * each).sum() / weights.sum() for name, each in errors.items()}


def vessel_agreement(ours: Tensor, theirs: Tensor, within: Tensor) -> Tensor:
    """The local correlation at the scale of vessels. Squared error alone attends to coarser things."""
    both = torch.cat([ours, theirs], 1)
    ours, theirs = (local_mean(both, within, 0.7) - local_mean(both, within, 2.7)).chunk(2, 1)
    products = torch.cat([ours * theirs, ours.square(), theirs.square()], 1)
    shared, own, other = local_mean(products, within, 0.7 * WINDOW).chunk(3, 1)
    return shared / ((own + 1e-4) * (other + 4e-6)).sqrt()
