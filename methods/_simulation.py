"""Fresh training pairs from clean images, a batch at a time and at any size.

Degrading at 512 px would cost more than a small network's training step. So cofe-Net's halos, shadows
and spots are drawn once, shrunk, and then combined anew for every image. Beside that model there are
milder and mixed faults, the poor exposure, pupil shadows and rim flare of real photographs, and no fault
at all. Nothing here imitates the second family.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.data.degradation import cofenet
from fundusbench.precision import full_precision
from fundusbench.training.degrading import Faults, degrade, faults_of

UNTOUCHED, MIXED = 0.15, 0.35  # shares of the images; the rest get the benchmark's type 111


def uniform(low: float, high: float, like: Tensor, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def smooth_noise(like: Tensor, cells: int) -> Tensor:
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    rough = F.interpolate(coarse, 16, mode="bicubic", align_corners=True)
    return F.interpolate(rough, like.shape[2:], mode="bilinear")


def add_lesions(clean: Tensor, count: int = 8) -> Tensor:
    """Ovals from dark red to pale yellow. They go into the target too, so removing one is an error."""
    centre, radius = uniform(0.1, 0.9, clean, 2 * count), uniform(-5.5, -3.7, clean, count).exp()
    radius = radius.repeat(1, 2, 1, 1) * uniform(0.7, 1.3, clean, 2 * count)
    steps = torch.linspace(0, 1, clean.shape[-1], device=clean.device)
    down, across = (-((steps - centre) / radius).square().clamp_max(20)).exp()[:, :, 0].chunk(2, 1)
    green = uniform(-0.6, 0.7, clean, count)
    red, blue = green * uniform(0, 0.7, clean, count), green * uniform(-0.1, 1, clean, count)
    tints = torch.stack([red, green, blue, torch.ones_like(green)], 1)[..., 0]
    tinted, bells = ((down[:, None] * tints).mT @ across[:, None]).split([3, 1], 1)
    cover = ((bells - 0.3) * uniform(1, 4, clean) + 0.3).clamp_(0, 1)  # from a soft edge to a sharp one
    return (clean * (tinted * (cover / bells)).exp_()).clamp_(0, 1)


def badly_lit(clean: Tensor, mask: Tensor, chosen: Tensor) -> Tensor:
    """Each of three faults befalls half of the `chosen` images."""
    steps = torch.linspace(-1, 1, clean.shape[-1], device=clean.device)

    def depth() -> Tensor:
        return uniform(0.4, 1, clean) * (chosen & (uniform(0, 1, clean) < 0.5))

    def beyond(offset: float, radius: Tensor, softness: Tensor) -> Tensor:
        """From 0 within an oval to 1 outside it."""
        across, down = (
            (steps - uniform(-offset, offset, clean)) * uniform(0.9, 1.1, clean) for _ in range(2)
        )
        return (((across.square() + down.square().mT).sqrt() - radius) / softness).sigmoid()

    def stray_light(level: Tensor) -> Tensor:
        return (
            level
            * mask
            * torch.cat([uniform(0.55, 1, clean), uniform(0.9, 1, clean), uniform(0.8, 1, clean)], 1)
        )

    radius = uniform(0.35, 0.85, clean)  # wide and soft, so as not to look like a dark lesion
    shadow = 0.93 * depth().sqrt() * (1 - beyond(0.5, radius, radius * uniform(0.15, 0.4, clean)))
    flare = 0.85 * depth() * beyond(0.25, uniform(0.9, 1.15, clean), uniform(0.04, 0.15, clean))
    lit = clean.lerp(stray_light(uniform(-0.1, 0.3, clean).relu()), shadow)
    lit = lit.lerp(stray_light(uniform(0.6, 1.2, clean)), flare)
    return lit * (depth() * (uniform(0, 0.45, clean) * smooth_noise(clean, 3) - 0.95)).exp()


class Simulator(nn.Module):
    def __init__(self, size: int, patterns: int, jitter: float) -> None:
        """`jitter` is the spread of the random gains that stand in for other eyes and cameras."""
        super().__init__()
        self.jitter = jitter
        drawn = (faults_of(cofenet.draw(0, f"simulation/{index}"), size) for index in range(patterns))
        for name, rows in zip(Faults._fields, zip(*drawn, strict=True), strict=True):
            self.register_buffer(name, torch.cat(rows), persistent=False)

    @full_precision
    def forward(self, clean: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs, and their targets."""
        kind = uniform(0, 1, clean)
        untouched, mixed = kind < UNTOUCHED, kind > 1 - MIXED
        spread = self.jitter + 0.15 * untouched  # an unusual colour alone is no fault
        gains = (spread * (uniform(-1, 1, clean) + uniform(-1, 1, clean, 3))).exp()
        clean = add_lesions(clean.contiguous() * gains)

        def strength() -> Tensor:
            return uniform(-1.2, 1.2, clean).relu().where(mixed, 1)

        colour, halo, patch, spots, blur = (
            bank[torch.randint(len(bank), (len(clean),), device=clean.device)]
            for bank in map(self.get_buffer, Faults._fields)
        )
        one_sided = (1 + 0.8 * mixed * smooth_noise(clean, 2)).relu()
        faults = Faults(
            colour=1 + (colour - 1) * strength(),
            halo=halo * (strength() * one_sided),
            patch=patch * strength(),
            spots=spots.roll(torch.randint(clean.shape[-1], (2,)).tolist(), (2, 3)) * strength(),
            blur=1 + (blur - 1) * strength(),
        )
        low = degrade(badly_lit(clean, mask, mixed), mask, faults)
        return clean.where(untouched, low).mul_(255).round_().div_(255), clean
