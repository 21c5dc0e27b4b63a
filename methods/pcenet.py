"""PCE-Net: a U-Net on a Laplacian pyramid, whose features must agree across degradations of one photograph.

Follows the authors' code, HeverLaw/PCENet-Image-Enhancement. docs/baselines.md has the departures.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.precision import full_precision
from fundusbench.settings import TrainingSettings

from ._filtered import SLOPE, down, initialise, late_decay, norm, up
from ._filters import Gaussian, blackened, blurred, detail, filled

META = {
    "label": "PCE-Net",
    "supervision": "paired",
    "citation": "Liu et al., MICCAI 2022, https://github.com/HeverLaw/PCENet-Image-Enhancement",
    "sides": {"multiple_of": 16, "smallest": 32},
}


class Settings(TrainingSettings):
    epochs: PositiveFloat | None = 200
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 2e-4
    group_size: PositiveInt = 4
    fresh_degradations: bool = True
    zooms: tuple[Annotated[float, Field(ge=1, le=4)], ...] = (286 / 256, 306 / 256, 326 / 256, 346 / 256)
    select_by: Literal["ssim", "psnr", "last"] = "last"
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (64, 128, 256, 512)
    lambda_photograph: NonNegativeFloat = 100.0
    lambda_consistency: NonNegativeFloat = 10.0


BLUR = Gaussian(5, 1)  # it prepares a halving, so it is the same at every size
HALVINGS = 4
GRIDS = (2, 4, 8)


@full_precision
def pyramid(images: Tensor, mask: Tensor) -> list[Tensor]:
    """The detail at four scales, from the finest, and then a thumbnail in colour."""
    images, levels = filled(images, mask), []
    for _ in range(HALVINGS):
        half = blurred(images, BLUR)[..., ::2, ::2]
        smooth = blurred(F.interpolate(half, scale_factor=2, mode="bilinear"), BLUR)
        levels.append(detail(images, smooth, mask))
        images, mask = half, F.avg_pool2d(mask, 2)
    return [*levels, blackened(images, mask)]


def conv(a: int, b: int) -> nn.Conv2d:
    return nn.Conv2d(a, b, 3, padding=1)


def leaky() -> nn.LeakyReLU:
    return nn.LeakyReLU(SLOPE)


def halving(a: int, b: int) -> nn.Sequential:
    return nn.Sequential(leaky(), down(a, b), norm(b), leaky(), conv(b, b), norm(b))


def doubling(a: int, b: int) -> nn.Sequential:
    return nn.Sequential(nn.ReLU(inplace=True), up(a, b), norm(b), nn.ReLU(inplace=True), conv(b, b), norm(b))


class Network(nn.Module):
    def __init__(self, widths: tuple[int, int, int, int]) -> None:
        super().__init__()
        a, b, c, d = widths
        self.entries = nn.ModuleList(nn.Sequential(conv(3, a), norm(a)) for _ in range(HALVINGS))
        self.down1, self.down2, self.down3 = halving(a, b), halving(b + a, c), halving(c + a, d)
        self.down4 = nn.Sequential(leaky(), down(d + a, d), norm(d), conv(d, d), leaky(), norm(d), leaky())
        self.middle = nn.Sequential(conv(d + 3, d), norm(d))
        self.up4 = nn.Sequential(nn.ReLU(), up(d, d), norm(d))
        self.ups = nn.ModuleList([doubling(2 * d, c), doubling(2 * c, b), doubling(2 * b, a)])
        self.head = nn.Sequential(conv(2 * a, a), norm(a), nn.ReLU(inplace=True), nn.Conv2d(a, 3, 1))

    @compilable
    def forward(self, levels: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The photograph, and the five sets of features that a degradation should not change."""
        *details, thumbnail = (level.contiguous(memory_format=torch.channels_last) for level in levels)
        full, half, quarter, eighth = (entry(each) for entry, each in zip(self.entries, details, strict=True))
        d1 = self.down1(full)
        d2 = self.down2(torch.cat([d1, half], 1))
        d3 = self.down3(torch.cat([d2, quarter], 1))
        d4 = self.down4(torch.cat([d3, eighth], 1))
        middle = self.middle(torch.cat([d4, thumbnail], 1))
        x = self.up4(middle)
        for stage, skip in zip(self.ups, (d3, d2, d1), strict=True):
            x = stage(torch.cat([x, skip], 1))
        # The release activates `full` in place on the way down, so that is what its last skip carries.
        x = self.head(torch.cat([x, F.leaky_relu(full, SLOPE)], 1))
        return x.float().contiguous().tanh(), [full, d1, d2, d3, middle]


def grid_maxima(features: Tensor, cells: int) -> Tensor:
    """Over `cells`×`cells` windows that do not overlap. Zeros pad a side that does not divide."""
    if spare := -features.shape[-1] % cells:
        features = F.pad(features, (spare - spare // 2, spare // 2) * 2)
    return F.max_pool2d(features, features.shape[-1] // cells)


def pooled(features: Tensor) -> Tensor:
    """One vector for each image: the positive maxima of each channel on every grid."""
    if features.shape[-1] % max(GRIDS) == 0:  # the finest grid then holds the maxima of the others
        features = grid_maxima(features, max(GRIDS))
    return torch.cat([grid_maxima(features, cells).flatten(1) for cells in GRIDS], 1).relu()


@full_precision
def disagreement(vectors: Tensor, group: int) -> Tensor:
    """The cosine distance of each vector from its group's mean. A group is `group` rows in a run."""
    groups = vectors.unflatten(0, (-1, group))
    return 1 - F.cosine_similarity(groups, groups.mean(1, keepdim=True), 2).mean()


class Method(Trainable):
    settings: Settings
    masks_output = True

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.network = Network(settings.widths)
        initialise(self.network)

    def restore(self, low: Tensor, mask: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The photograph, from -1 to 1, and the encoder's features."""
        photograph, features = self.network(pyramid(2 * low - 1, mask))
        return blackened(photograph, mask), features

    def enhance(self, low: Tensor, mask: Tensor) -> Tensor:
        return (self.restore(low, mask)[0] + 1) / 2

    def optimizers(self) -> dict[str, Optimizer]:
        return {"generator": Adam(self.parameters(), self.settings.learning_rate, (0.9, 0.999))}

    def schedule(self, fraction: float) -> float:
        return late_decay(fraction)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        photograph, features = self.restore(batch.low, batch.mask)
        distances = torch.stack([disagreement(pooled(each), self.settings.group_size) for each in features])
        terms = {
            "photograph": self.settings.lambda_photograph * F.l1_loss(photograph, 2 * batch.clean - 1),
            "consistency": self.settings.lambda_consistency * distances.sum(),
        }
        yield "generator", terms
