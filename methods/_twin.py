"""The network of SCR-Net and GFE-Net, and their training: one encoder of high-pass images, two decoders."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.settings import TrainingSettings

from ._filtered import SLOPE, down, initialise, late_decay, norm, up
from ._filters import Gaussian, blackened, high_pass

PUBLISHED_LEVELS = 8


def level_widths(widths: tuple[int, ...], side: int) -> list[int]:
    """One level for each time that `side` halves, up to the published eight. The last width repeats."""
    levels = sum(side % 2**level == 0 for level in range(1, PUBLISHED_LEVELS + 1))
    return [widths[min(level, len(widths) - 1)] for level in range(levels)]


def encoder(channels: int, widths: list[int]) -> nn.ModuleList:
    *middle, innermost = pairwise(widths)
    return nn.ModuleList(
        [
            down(channels, widths[0]),
            *(nn.Sequential(nn.LeakyReLU(SLOPE), down(a, b), norm(b)) for a, b in middle),
            nn.Sequential(nn.LeakyReLU(SLOPE), down(*innermost)),
        ]
    )


def decoder(widths: list[int], channels: int) -> nn.ModuleList:
    """From the innermost level outward. Each later level reads two stacked inputs."""
    (a, b), *middle = pairwise(reversed(widths))
    return nn.ModuleList(
        [
            nn.Sequential(nn.ReLU(), up(a, b), norm(b)),
            *(nn.Sequential(nn.ReLU(inplace=True), up(2 * a, b), norm(b)) for a, b in middle),
            nn.Sequential(nn.ReLU(inplace=True), up(2 * widths[0], channels)),
        ]
    )


class TwinDecoders(nn.Module):
    """One decoder restores the high-pass image. The other reads that decoder, and draws the photograph."""

    def __init__(self, channels: int, widths: list[int]) -> None:
        super().__init__()
        self.encoder = encoder(channels, widths)
        self.structure, self.photograph = decoder(widths, channels), decoder(widths, 3)

    @compilable
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x, skips = x.contiguous(memory_format=torch.channels_last), []
        for layers in self.encoder:
            skips.append(x := layers(x))
        structure, photograph = self.structure[0](x), self.photograph[0](x)
        for level, skip in enumerate(reversed(skips[:-1]), 1):
            photograph = self.photograph[level](torch.cat([structure, photograph], 1))
            structure = self.structure[level](torch.cat([structure, skip], 1))
        return structure.float().contiguous().tanh(), photograph.float().contiguous().tanh()


class StructureSettings(TrainingSettings):
    epochs: PositiveFloat | None = 3200  # the published 200, each of 16 degradations of every photograph
    fresh_degradations: bool = True
    zooms: tuple[Annotated[float, Field(ge=1, le=4)], ...] = (286 / 256, 306 / 256, 326 / 256, 346 / 256)
    select_by: Literal["ssim", "psnr", "last"] = "last"
    widths: tuple[PositiveInt, ...] = Field(default=(64, 128, 256, 512), min_length=1)  # the last repeats
    lambda_photograph: NonNegativeFloat = 1.0  # each of the two terms on structure has the weight 1


class StructureGuided(Trainable):
    """A subclass gives the filters, and says what the result's own structure must agree with."""

    masks_output = True
    published_blurs: tuple[Gaussian, ...]

    def __init__(self, settings: Any, size: int) -> None:
        super().__init__(settings, size)
        self.blurs = tuple(blur.at(size) for blur in self.published_blurs)
        self.network = TwinDecoders(3 * len(self.blurs), level_widths(settings.widths, size))
        initialise(self.network)

    def consistent_with(self, restored: Tensor, clean: Tensor) -> Tensor:
        """One of two high-pass images: the first decoder's, or the clean photograph's."""
        raise NotImplementedError

    def restore(self, low: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The high-pass image and the photograph, from -1 to 1."""
        structure, photograph = self.network(high_pass(2 * low - 1, mask, self.blurs))
        return blackened(structure, mask), blackened(photograph, mask)

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        return (self.restore(low, mask)[1] + 1) / 2

    def optimizers(self) -> dict[str, Optimizer]:
        return {"generator": Adam(self.parameters(), self.settings.learning_rate, (0.5, 0.999))}

    def schedule(self, fraction: float) -> float:
        return late_decay(fraction)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        clean = 2 * batch.clean.contiguous() - 1
        structure, photograph = self.restore(batch.low, batch.mask)
        wanted, drawn = (high_pass(each, batch.mask, self.blurs) for each in (clean, photograph))
        terms = {
            "photograph": self.settings.lambda_photograph * F.l1_loss(photograph, clean),
            "structure": F.l1_loss(structure, wanted),
            "consistency": F.l1_loss(drawn, self.consistent_with(structure, wanted)),
        }
        yield "generator", terms
