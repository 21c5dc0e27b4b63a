"""I-SECRET: supervised on synthetic pairs, and adversarial and contrastive on real poor photographs.

A second decoder predicts each pixel's uncertainty, which weights the supervised and contrastive terms.
Follows the authors' code, QtacierP/ISECRET, except that:

- The weights act on each pixel. As released, both losses are averaged before they are weighted, so the
  uncertainty cannot tell pixels apart. `weighting: released` does that.
- No squared error counts as less than that of rounding to 8 bits. The black background can be matched
  exactly, and its log variance would then fall until its weight overflowed.
- It trains at the benchmark's size, not at 512 px, on fresh degradations, not on seven stored ones.
- An epoch is one pass over the good photographs, even if there are more poor ones.
- All 200 epochs are run, not 198, and the heads' rate falls with the generator's.
- The clean image does not pass through the generator for an identity term whose weight is 0.
- `adds_input` adds the generator's input, and clamps in place of its tanh. Else a short run gives a blur.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.nn.critic import PatchGAN, judged
from fundusbench.nn.losses import cosine_decay, least_squares, patch_nce_terms, projection_head
from fundusbench.settings import TrainingSettings

from ._adabelief import AdaBelief

META = {
    "label": "I-SECRET",
    "supervision": "paired",
    "citation": "Cheng et al., MICCAI 2021",
    "real": True,
    "spans_batch": "its importance weights are divided by their mean over the batch",
    "sides": {"multiple_of": 4, "smallest": 32},
}


class Settings(TrainingSettings):
    epochs: PositiveFloat | None = 200
    batch_size: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-4
    fresh_degradations: bool = True
    real_quality: Literal["poor", "usable", "reject"] = "usable"
    select_by: Literal["ssim", "psnr", "last"] = "psnr"
    width: PositiveInt = 64  # of the generator's first layer; the heads scale with it
    blocks: PositiveInt = 9  # residual blocks in the middle of the generator
    adds_input: bool = False  # for short runs: the generator starts as a copy of its input
    critic_width: PositiveInt = 64
    patches: PositiveInt = 256  # places that the contrastive term compares in each tapped layer
    weighting: Literal["pixel", "released"] = "pixel"
    lambda_supervised: NonNegativeFloat = 1
    lambda_contrastive: NonNegativeFloat = 1
    lambda_adversarial: NonNegativeFloat = 1


TAPPED_BLOCKS, PUBLISHED_BLOCKS = (4, 7, 9), 9
RATE_CHANGES = 200  # one for each published epoch
ROUNDING_VARIANCE = (2 / 255) ** 2 / 12  # of an 8-bit image in [-1, 1]
BETAS, WEIGHT_DECAY = (0.5, 0.999), 1e-4


def conv(a: int, b: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(a, b, kernel, stride, kernel // 2, padding_mode="reflect")


def norm(channels: int) -> nn.GroupNorm:
    """InstanceNorm. PyTorch's own copies its input to another memory layout."""
    return nn.GroupNorm(channels, channels, affine=False)


class Residual(nn.Sequential):
    def __init__(self, c: int) -> None:
        super().__init__(conv(c, c, 3), norm(c), nn.ReLU(inplace=True), conv(c, c, 3), norm(c))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def decoder(width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for a, b in pairwise((4 * width, 2 * width, width)):
        layers += [nn.ConvTranspose2d(a, b, 3, 2, 1, output_padding=1), norm(b), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, conv(width, 3, 7))


class Encoder(nn.Module):
    """The generator up to the end of its residual blocks."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            [conv(3, width, 7), conv(width, 2 * width, 3, stride=2), conv(2 * width, 4 * width, 3, stride=2)]
        )
        self.norms = nn.ModuleList(norm(factor * width) for factor in (1, 2, 4))
        self.blocks = nn.ModuleList(Residual(4 * width) for _ in range(blocks))
        self.tapped = {math.ceil(block * blocks / PUBLISHED_BLOCKS) for block in TAPPED_BLOCKS}
        self.tap_widths = [width, 2 * width, *[4 * width] * (2 + len(self.tapped))]

    @compilable
    def forward(self, x: Tensor) -> list[Tensor]:
        """The layers that the contrastive term taps. The decoders read the last."""
        taps = []
        for convolve, normalise in zip(self.convs, self.norms, strict=True):
            taps.append(convolve(x))
            x = normalise(taps[-1]).relu_()
        taps.append(x)
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            if number in self.tapped:
                taps.append(x)
        return taps


class Generator(nn.Module):
    """From and to images in [-1, 1]."""

    def __init__(self, width: int, blocks: int, adds_input: bool) -> None:
        super().__init__()
        self.encoder, self.decoder, self.adds_input = Encoder(width, blocks), decoder(width), adds_input
        if adds_input:
            nn.init.xavier_normal_(self.decoder[-1].get_parameter("weight"), 0.02)

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The output, and the encoder's taps."""
        taps = self.encoder(x)
        drawn = self.decoder(taps[-1]).float()
        return (x + drawn).clamp(-1, 1) if self.adds_input else drawn.tanh(), taps


def supervised_loss(output: Tensor, clean: Tensor, log_variance: Tensor, per_pixel: bool) -> Tensor:
    """A Gaussian's negative log-likelihood, doubled and without its constant. It can be negative."""
    error = (output - clean).square()
    error = (error if per_pixel else error.mean()).clamp_min(ROUNDING_VARIANCE)
    return ((-log_variance).exp() * error + log_variance).mean()


def importance(log_variance: Tensor) -> Tensor:
    """A weight for each pixel, high where the generator is sure. Its mean over the batch is 1."""
    weights = (-log_variance.detach().mean(1, keepdim=True)).exp()
    return weights / weights.mean()


class Method(Trainable):
    settings: Settings
    training_only = ("uncertainty", "discriminator", "heads")

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.generator = Generator(settings.width, settings.blocks, settings.adds_input)
        self.uncertainty = decoder(settings.width)
        self.discriminator = PatchGAN(settings.critic_width, strided_head=True)
        self.heads = nn.ModuleList(
            projection_head(channels, 4 * settings.width) for channels in self.generator.encoder.tap_widths
        )
        for layer in self.heads.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight, 0.02)
                nn.init.zeros_(layer.bias)

    def enhance(self, low: Tensor) -> Tensor:
        return (self.generator(2 * low - 1)[0] + 1) / 2

    def optimizers(self) -> dict[str, Optimizer]:
        groups = {
            "generator": nn.ModuleList([self.generator, self.uncertainty, self.heads]),
            "discriminator": self.discriminator,
        }
        rate = self.settings.learning_rate
        return {
            name: AdaBelief(each.parameters(), rate, BETAS, WEIGHT_DECAY) for name, each in groups.items()
        }

    def schedule(self, fraction: float) -> float:
        return cosine_decay(math.floor(fraction * RATE_CHANGES + 1e-9) / RATE_CHANGES)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        assert batch.real is not None
        settings = self.settings
        low, clean, real = (2 * images - 1 for images in (batch.low, batch.clean, batch.real))
        output, taps = self.generator(low)
        supervised = supervised_loss(
            output, clean, self.uncertainty(taps[-1]).float(), settings.weighting == "pixel"
        )
        fake, real_taps = self.generator(real)
        terms = {
            "supervised": settings.lambda_supervised * supervised,
            "contrastive": settings.lambda_contrastive * self.contrastive_loss(real_taps, fake),
            "adversarial": settings.lambda_adversarial * least_squares(self.discriminator(fake), real=True),
        }
        yield "generator", terms
        yield "discriminator", judged(self.discriminator, clean, fake.detach())

    def contrastive_loss(self, sources: list[Tensor], fake: Tensor) -> Tensor:
        """`sources` are the taps of the real photographs from which `fake` was made."""
        with torch.no_grad():
            frame = importance(self.uncertainty(sources[-1]).float())
        layers = []
        for head, source, result in zip(self.heads, sources, self.generator.encoder(fake), strict=True):
            losses, places = patch_nce_terms(head, source, result, self.settings.patches)
            shrunk = F.avg_pool2d(frame, frame.shape[2] // source.shape[2])
            weights = shrunk.flatten(1).index_select(1, places)
            if self.settings.weighting == "released":
                weights = weights.mean()
            layers.append((weights * losses).mean())
        return torch.stack(layers).mean()
