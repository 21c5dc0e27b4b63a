"""LED: a diffusion model of the clean image, conditioned on the degraded one.

Follows the authors' code, QtacierP/LED, except that:

- It trains on the benchmark's pairs. The authors' come from a learnt degradation, which was not released.
- Mixed precision is bfloat16, not float16.
- The output is blackened outside the field of view, since nothing else keeps that black.
- Validation leaves the live weights alone. The released preview overwrites them with their average.
- `predicts: correction` has the network estimate the clean image's difference from the degraded one, in
  place of the noise. The first step of sampling magnifies an error in the noise 25 times, which a short
  run cannot afford.
"""

import math
from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import AdamW, Optimizer

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.nn.losses import cosine_decay
from fundusbench.settings import MixedPrecisionSettings

META = {
    "label": "LED (synthetic pairs)",
    "supervision": "paired",
    "citation": "Cheng et al., arXiv 2303.04603, 2023",
    "sides": {"multiple_of": "reduction"},
    "inference": ["start", "stride"],
}


class Settings(MixedPrecisionSettings):
    epochs: PositiveFloat | None = 150
    batch_size: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-5
    scale: PositiveInt = 2
    max_gradient_norm: PositiveFloat | None = 1.0
    weight_average: float | None = Field(0.9999, gt=0, lt=1)
    select_by: Literal["ssim", "psnr", "last"] = "last"
    validations: PositiveInt = 15  # each runs the sampler on every validation photograph
    warm_up: float = Field(0.0004, ge=0, lt=1)  # a share of the training: 100 steps with 5,000 photographs
    widths: tuple[PositiveInt, ...] = Field((128, 128, 256, 256, 512, 512), min_length=2)  # of each level
    blocks: PositiveInt = 2  # residual blocks in each level of the encoder; the decoder has one more
    groups: PositiveInt = 32  # of GroupNorm
    predicts: Literal["noise", "correction"] = "noise"
    start: int = Field(800, ge=0, lt=1000)  # the time to which the input is noised, and sampling starts from
    stride: PositiveInt = 20  # between the times that sampling visits

    @property
    def reduction(self) -> int:
        """Of the side, from the first level to the last."""
        return 2 ** (len(self.widths) - 1)

    @model_validator(mode="after")
    def widths_divide(self) -> "Settings":
        if any(width % 8 or width % self.groups for width in self.widths):
            raise ValueError(f"every one of `widths` must be a multiple of 8 and of `groups`, {self.groups}")
        return self


TIMES = 1000
HEAD_WIDTH = 8  # channels of one attention head


def signal_shares() -> Tensor:
    """ᾱ at each time: the share of a noised image's variance that is not noise."""
    return (1 - torch.linspace(1e-4, 0.02, TIMES)).cumprod(0)


def noised(image: Tensor, noise: Tensor, share: Tensor) -> Tensor:
    return share.sqrt() * image + (1 - share).sqrt() * noise


def sinusoids(times: Tensor, width: int) -> Tensor:
    half = width // 2
    angles = times[:, None] * (torch.arange(half, device=times.device) * -math.log(10_000) / half).exp()
    return torch.cat([angles.cos(), angles.sin()], 1)


def norm_conv(a: int, b: int, groups: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(groups, a), nn.SiLU(), nn.Conv2d(a, b, 3, padding=1))


class Attention(nn.Module):
    def __init__(self, c: int, groups: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(groups, c)
        self.query, self.key, self.value, self.output = (nn.Linear(c, c) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        places = self.norm(x).flatten(2).mT
        query, key, value = (
            layer(places).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return x + self.output(mixed).mT.reshape(x.shape)


class Block(nn.Module):
    """A residual block that knows the time, and then self-attention if it `attends`."""

    def __init__(self, a: int, b: int, settings: Settings, attends: bool) -> None:
        super().__init__()
        self.first, self.second = norm_conv(a, b, settings.groups), norm_conv(b, b, settings.groups)
        self.time = nn.Linear(4 * settings.widths[0], b)
        self.shortcut = nn.Identity() if a == b else nn.Conv2d(a, b, 1)
        self.attention = Attention(b, settings.groups) if attends else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        change = self.second(self.first(x) + self.time(F.silu(time))[..., None, None])
        return self.attention(self.shortcut(x) + change)


class Down(nn.Module):
    """One level of the encoder. Of the levels, the last but one attends, and the last keeps its size."""

    def __init__(self, level: int, settings: Settings) -> None:
        super().__init__()
        a, b = settings.widths[max(level - 1, 0)], settings.widths[level]
        below = len(settings.widths) - 1 - level
        inputs = [a, *[b] * (settings.blocks - 1)]
        self.blocks = nn.ModuleList(Block(each, b, settings, attends=below == 1) for each in inputs)
        self.halve = nn.Conv2d(b, b, 3, stride=2, padding=1) if below else None

    def forward(self, x: Tensor, time: Tensor) -> list[Tensor]:
        """What each layer made, for the decoder to read."""
        made = [x := block(x, time) for block in self.blocks]
        return [*made, self.halve(x)] if self.halve else made


class Up(nn.Module):
    """One level of the decoder. Its last block reads what went into the encoder's level."""

    def __init__(self, level: int, settings: Settings) -> None:
        super().__init__()
        widths, blocks = settings.widths, settings.blocks
        b, below = widths[level], len(widths) - 1 - level
        inputs = [widths[level + 1] if below else b, *[b] * blocks]
        skips = [*[b] * blocks, widths[max(level - 1, 0)]]
        self.blocks = nn.ModuleList(
            Block(a + skip, b, settings, attends=below == 1) for a, skip in zip(inputs, skips, strict=True)
        )
        self.double_size = (
            nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(b, b, 3, padding=1))
            if level
            else nn.Identity()
        )

    def forward(self, x: Tensor, skips: list[Tensor], time: Tensor) -> Tensor:
        """Takes the newest `skips` off the list."""
        for block in self.blocks:
            x = block(torch.cat([x, skips.pop()], 1), time)
        return self.double_size(x)


class Denoiser(nn.Module):
    """A U-Net that reads a noised image, the degraded image and the time."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        first, last, levels = settings.widths[0], settings.widths[-1], range(len(settings.widths))
        self.stem = nn.Conv2d(6, first, 3, padding=1)
        self.time = nn.Sequential(nn.Linear(first, 4 * first), nn.SiLU(), nn.Linear(4 * first, 4 * first))
        self.encoder = nn.ModuleList(Down(level, settings) for level in levels)
        self.middle = nn.ModuleList(Block(last, last, settings, attends) for attends in (True, False))
        self.decoder = nn.ModuleList(Up(level, settings) for level in reversed(levels))
        self.head = norm_conv(first, 3, settings.groups)

    @compilable
    def forward(self, noisy: Tensor, low: Tensor, times: Tensor) -> Tensor:
        time = self.time(sinusoids(times, self.stem.out_channels))
        skips = [self.stem(torch.cat([noisy, low], 1))]
        for level in self.encoder:
            skips += level(skips[-1], time)
        x = skips[-1]
        for block in self.middle:
            x = block(x, time)
        for level in self.decoder:
            x = level(x, skips, time)
        return self.head(x).float()


class Method(Trainable):
    settings: Settings
    shares: Tensor
    masks_output = True

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.denoiser = Denoiser(settings)
        self.register_buffer("shares", signal_shares(), persistent=False)

    @torch.no_grad()
    def enhance(self, low: Tensor) -> Tensor:
        """Deterministic DDIM, from a noised copy of the input."""
        low = 2 * low - 1
        image, noise = low, torch.randn(low.shape, device=low.device)
        for time in range(self.settings.start, -1, -self.settings.stride):
            image, noise = self.separate(noised(image, noise, self.shares[time]), low, time)
        return (image + 1) / 2

    def separate(self, noisy: Tensor, low: Tensor, time: int) -> tuple[Tensor, Tensor]:
        """Estimates of the clean image and of the noise. Clipping the first does not change the second."""
        predicted = self.denoiser(noisy, low, torch.full((len(low),), time, device=low.device))
        signal, spread = self.shares[time].sqrt(), (1 - self.shares[time]).sqrt()
        if self.settings.predicts == "noise":
            image, noise = (noisy - spread * predicted) / signal, predicted
        else:
            image = low + predicted
            noise = (noisy - signal * image) / spread
        return image.clamp(-1, 1), noise

    def optimizers(self) -> dict[str, Optimizer]:
        return {"denoiser": AdamW(self.parameters(), self.settings.learning_rate, (0.95, 0.999), 1e-8, 1e-6)}

    def schedule(self, fraction: float) -> float:
        warm = self.settings.warm_up
        return fraction / warm if fraction < warm else cosine_decay((fraction - warm) / (1 - warm))

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        low, clean = 2 * batch.low - 1, 2 * batch.clean - 1
        times, noise = torch.randint(TIMES, (len(low),), device=low.device), torch.randn_like(clean)
        predicted = self.denoiser(noised(clean, noise, self.shares[times].view(-1, 1, 1, 1)), low, times)
        target = noise if self.settings.predicts == "noise" else clean - low
        yield "denoiser", {self.settings.predicts: F.mse_loss(predicted, target)}
