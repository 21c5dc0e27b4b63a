"""Relight: a coarse field of colour transforms for the lighting, then a light branch for blur and spots.

The field is read from a thumbnail of the whole eye, so it applies at any resolution and cannot draw a
vessel. Training makes its own pairs from the clean images, anew at every step.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from fundusbench.method import Aids, Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.nn.losses import ssim
from fundusbench.precision import full_precision
from fundusbench.settings import MixedPrecisionSettings
from fundusbench.training.inference import resized

from ._muon import Muon
from ._simulation import Simulator

META = {"label": "Relight", "supervision": "paired", "citation": "fundusbench"}


class Settings(MixedPrecisionSettings):
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 2.5e-3
    lighting_widths: tuple[PositiveInt, ...] = (24, 48, 96, 128)
    detail_widths: tuple[PositiveInt, ...] = (32, 48)  # with none, only the lighting is corrected
    patterns: PositiveInt = 512  # halos, shadows and sets of spots to combine
    jitter: NonNegativeFloat = 0.05
    lambda_ssim: NonNegativeFloat = 0.5
    field: Literal["guessed", "mask"] = "guessed"  # the field of view: from the black surround, or as given


THUMBNAIL = 64


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class Network(nn.Module):
    """A U-Net whose decoder is steered by a summary of the whole image. It gives 12 maps at half size."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        first, last = widths[0], widths[-1]
        self.stem = nn.Sequential(nn.Conv2d(inputs, first, 4, 2, 1), nn.ReLU(inplace=True))
        self.downs = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), Block(b)) for a, b in pairwise(widths)
        )
        self.summary = nn.Sequential(
            nn.Linear(2 * last, 2 * last), nn.SiLU(), nn.Linear(2 * last, last), nn.SiLU()
        )
        self.ups = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.steers = nn.ModuleList(nn.Linear(last, 2 * width) for width in widths[:-1])
        self.blocks = nn.ModuleList(Block(width) for width in widths[:-1])
        self.head, self.overall = nn.Conv2d(first, 12, 3, padding=1), nn.Linear(last, 13)
        for parameter in [*self.head.parameters(), *self.overall.parameters()]:
            nn.init.zeros_(parameter)  # so that training starts from the identity

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        x = skips.pop()
        summary = self.summary(torch.cat([x.mean((2, 3)), x.abs().mean((2, 3))], 1))
        for level, skip in reversed(list(enumerate(skips))):
            x = skip + F.interpolate(self.ups[level](x), skip.shape[2:])
            scale, shift = self.steers[level](summary)[..., None, None].chunk(2, 1)
            x = self.blocks[level](shift.addcmul(x, 1 + scale))
        gate, overall = self.overall(summary)[..., None, None].float().split([1, 12], 1)
        return (self.head(x) + overall) * (0.2 * gate.sigmoid())  # the gate closes on a good photograph


def dilated(x: Tensor) -> Tensor:
    """A 3×3 maximum, many times faster on a CPU than `max_pool2d`."""
    x = F.pad(x, (1, 1, 1, 1))
    x = x[..., :-2].maximum(x[..., 1:-1]).maximum(x[..., 2:])
    return x[..., :-2, :].maximum(x[..., 1:-1, :]).maximum(x[..., 2:, :])


@full_precision
def enlarged(maps: Tensor, side: int) -> Tensor:
    """Bilinear interpolation as two matrix products, whose gradient is far quicker."""
    weights = F.interpolate(torch.eye(maps.shape[-1], device=maps.device)[None], side, mode="linear")[0]
    return weights.T @ (maps.contiguous() @ weights)


def relit(low: Tensor, field: Tensor, matrices: Tensor, offsets: Tensor) -> Tensor:
    """`low` under a colour field."""
    matrices, offsets = enlarged(matrices, low.shape[-1]), enlarged(offsets, low.shape[-1])
    return recolour(low, matrices) + offsets * field


def coverage(low: Tensor) -> Tensor:
    """How much of each pixel lies in the field of view, which is convex and has a black surround."""
    level = low.amax(1, keepdim=True)
    lit_so_far = (level > 0).cumsum(3)
    field = ((lit_so_far > 0) & (lit_so_far < lit_so_far[..., -1:]) | (level > 0)).float()
    brightest, rim = dilated(level), dilated(1 - field)
    return field.lerp(level / brightest.clamp_min(1e-3), rim)


class Method(Trainable):
    settings: Settings

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.size = size
        self.lighting = Network(8, settings.lighting_widths)
        self.detail = Network(9, settings.detail_widths) if settings.detail_widths else None

    def setup(self, aids: Aids) -> None:
        self.simulate = (
            Simulator(self.size, self.settings.patterns, self.settings.jitter).to(aids.device).forward
        )

    def colour_field(self, low: Tensor, field: Tensor) -> tuple[Tensor, Tensor]:
        """A 3×3 matrix and an offset for each cell."""
        small, field = resized(low, THUMBNAIL), resized(field, THUMBNAIL)
        mean = small.sum((2, 3), keepdim=True) / field.sum((2, 3), keepdim=True).clamp_min(1)
        radius = torch.linspace(-1, 1, THUMBNAIL, device=low.device).square()
        inputs = [
            6 * (small - mean * field),
            3 * (small - 0.35 * field),
            field,
            field * (radius + radius[:, None]),
        ]
        maps = self.lighting(torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last))
        change, shift = (3 * maps[:, :9]), maps[:, 9:]
        return change + super().gains(low), shift - recolour(mean, change)

    def field_of(self, low: Tensor, mask: Tensor | None) -> Tensor:
        return mask if mask is not None and self.settings.field == "mask" else coverage(low)

    def gains(self, low: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.colour_field(low, self.field_of(low, mask))[0]

    @compilable
    def restore(self, low: Tensor, mask: Tensor | None = None) -> Tensor:
        low = low.contiguous()
        field = self.field_of(low, mask)
        return self.with_detail(relit(low, field, *self.colour_field(low, field)), low, field)

    def with_detail(self, lit: Tensor, low: Tensor, field: Tensor) -> Tensor:
        """`lit`, less its blur and spots."""
        if self.detail is None:
            return lit
        seen = lit.detach()
        edges = seen - enlarged(F.avg_pool2d(seen, 8), low.shape[-1])
        inputs = torch.cat([16 * edges, 3 * (seen - 0.35), 4 * (seen - low)], 1)
        fine = F.pixel_shuffle(self.detail(inputs.contiguous(memory_format=torch.channels_last)), 2)
        return lit + 0.3 * fine * (field > 0)

    def enhance(self, low: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.restore(low, mask).clamp(0, 1)

    def optimizers(self) -> dict[str, Optimizer]:
        return {"relight": Muon(self.parameters(), self.settings.learning_rate, self.settings.precision)}

    def schedule(self, fraction: float) -> float:
        return trapezium(fraction)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        low, clean = self.simulate(batch.clean, batch.mask)
        output = self.restore(low, batch.mask)
        # Each image's own root: a slight error on a good photograph then counts as much as it should.
        error = (output - clean).flatten(1).norm(dim=1).mean() / clean[0].numel() ** 0.5
        yield "relight", {"error": error, "ssim": self.settings.lambda_ssim * (1 - ssim(output, clean))}


def trapezium(fraction: float) -> float:
    """A learning rate that warms up briefly, holds, and falls to 0."""
    return min(0.05 + 30 * fraction, 1, 1.4 * (1 - fraction))


def recolour(images: Tensor, matrices: Tensor) -> Tensor:
    return (matrices.unflatten(1, (3, 3)) * images[:, None]).sum(2)
