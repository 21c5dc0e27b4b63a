"""CUNSB-RFIE: an unpaired neural Schrödinger bridge whose generator uses snake convolutions.

Follows the authors' code, Retinal-Research/CUNSB-RFIE, except that:

- The residual block normalises its first convolution's result. As released it normalises the block's
  input, which discards that convolution and the step embedding, so the generator ignores the step.
- The bias of the noise's scale starts at 1, as intended. The released initialisation resets it to 0.
- D, E and the bridge's weight get the step that made the output. With validation on, the released loop
  redraws the step in between.
- E's independent pair is that of the next image in the batch, not of a second batch. It has the same
  distribution and saves a third of G's passes. A batch of one uses its own pair, turned upside down.
- Layers that no loss reaches are left out: each snake's second kernel, and four of the six NCE heads.
- Training lasts 100 + 100 epochs, not 200 + 200, to match the other methods.
- `adds_input` adds G's input, and clamps in place of its tanh. Else a short run only learns to copy.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer

from fundusbench.method import Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.nn.losses import least_squares, linear_decay, patch_nce, projection_head, ssim
from fundusbench.settings import MixedPrecisionSettings

META = {
    "label": "CUNSB-RFIE",
    "supervision": "unpaired",
    "citation": "CUNSB-RFIE, https://github.com/Retinal-Research/CUNSB-RFIE",
    "spans_batch": "a batch shares one step of the bridge, and its entropy term spans the batch",
}


class Settings(MixedPrecisionSettings):
    samples: PositiveInt = 1_000_000
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 2e-4
    flips: bool = False
    width: int = Field(default=32, gt=0, multiple_of=4)  # G's first stage; every network scales with it
    blocks: PositiveInt = 9  # residual blocks in the middle of G
    init_gain: PositiveFloat = 0.02  # of the Xavier initialisation
    adds_input: bool = False  # for short runs: G starts as a copy of its input
    tau: PositiveFloat = 0.01  # variance of the bridge
    patches: PositiveInt = 256  # positions that NCE compares in each tapped stage
    lambda_sb: NonNegativeFloat = 1.0
    lambda_nce: NonNegativeFloat = 1.0
    lambda_ssim: NonNegativeFloat = 0.8


TIMES = (0.0, 0.5, 0.74, 0.86, 0.94, 1.0)
STEPS = len(TIMES) - 1
TAPPED = 2  # encoder stages that NCE reads
SIDE_TAPS = (-4, -3, -2, -1, 1, 2, 3, 4)  # a snake's centre tap never moves, so it needs no sampling


def group_norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(channels // 4, channels)


def perceptron(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.LeakyReLU(0.2))))


def blur_pool(x: Tensor) -> Tensor:
    """The filter [1 2 1]ᵀ[1 2 1] / 16 at stride 2, which is a 2×2 mean applied twice."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(x, (1, 1, 1, 1), mode="reflect"), 2, stride=1), 2)


class StepEmbedding(nn.Module):
    """One row for the whole batch, since all its images are at the same step."""

    sinusoids: Tensor

    def __init__(self, sinusoids: int, width: int) -> None:
        super().__init__()
        angles = torch.arange(STEPS)[:, None] * 10_000 ** -torch.linspace(0, 1, sinusoids // 2)
        self.register_buffer("sinusoids", torch.cat([angles.sin(), angles.cos()], 1), persistent=False)
        self.layers = perceptron(sinusoids, width, width)

    def forward(self, step: int) -> Tensor:
        return self.layers(self.sinusoids[step : step + 1])


class Snake(nn.Module):
    """Nine taps along one axis, each displaced across it by up to a pixel more than its inner neighbour."""

    taps: Tensor
    paths: Tensor

    def __init__(self, a: int, b: int, vertical: bool) -> None:
        super().__init__()
        self.vertical = vertical
        self.offset = nn.Conv2d(a, 18, 3, padding=1)
        self.offset_norm = nn.GroupNorm(9, 18)
        self.kernel = nn.Conv1d(a, b, 9)
        self.norm = group_norm(b)
        # Nine of the 18 offsets are read, and a tenth shares a normalisation group with one of them.
        self.live = slice(8, 18) if vertical else slice(0, 10)
        taps, inner = torch.tensor(SIDE_TAPS)[:, None], torch.arange(10) - (5 if vertical else 4)
        paths = (inner * taps > 0) & (inner.abs() <= taps.abs())  # which offsets add up to each tap's
        self.register_buffer("taps", taps[..., None].float(), persistent=False)
        self.register_buffer("paths", paths.float(), persistent=False)

    def grid(self, x: Tensor) -> Tensor:
        """Where the side taps fall, as N×8×H×W×2 in the coordinates of `grid_sample`."""
        n, _, h, w = x.shape
        assert self.offset.bias is not None
        offsets = F.conv2d(x, self.offset.weight[self.live], self.offset.bias[self.live], padding=1)
        scale, shift = self.offset_norm.weight[self.live], self.offset_norm.bias[self.live]
        offsets = F.group_norm(offsets.contiguous(), 5, scale, shift).tanh()
        drift = torch.bmm(self.paths.expand(n, -1, -1), offsets.flatten(2)).view(n, -1, h, w)
        right, down = (drift, self.taps) if self.vertical else (self.taps, drift)
        rows, columns = (torch.linspace(-1, 1, s, dtype=self.taps.dtype, device=x.device) for s in (h, w))
        rows, columns = rows[:, None].add(down, alpha=2 / (h - 1)), columns.add(right, alpha=2 / (w - 1))
        return torch.stack(torch.broadcast_tensors(columns, rows), -1)

    def forward(self, x: Tensor) -> Tensor:
        n, a, h, w = x.shape
        b, grid = self.kernel.out_channels, self.grid(x)
        before, centre, after = self.kernel.weight.split([4, 1, 4], 2)
        sides = torch.cat([before, after], 2)
        # Sampling is linear, so it commutes with each tap's weights: do it on the fewer channels.
        if b < a:
            mapped = torch.bmm(sides.permute(2, 0, 1).reshape(1, -1, a).expand(n, -1, -1), x.flatten(2))
            y = sample(mapped.view(-1, b, h, w), grid.flatten(0, 1)).view(n, -1, b, h * w).sum(1)
        else:
            sampled = sample(x, grid.flatten(1, 2)).view(n, -1, h * w)
            y = torch.bmm(sides.view(1, b, -1).expand(n, -1, -1), sampled)
        # A sum takes its first operand's memory layout, and the next convolution wants that of `x`.
        y = F.conv2d(x, centre[..., None], self.kernel.bias) + y.view(n, b, h, w)
        return self.norm(y).relu_()


def sample(x: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(x.contiguous(), grid, padding_mode="border", align_corners=True)


class Stage(nn.Module):
    def __init__(self, a: int, b: int) -> None:
        super().__init__()
        square = nn.Sequential(nn.Conv2d(a, b, 3, padding=1), group_norm(b), nn.ReLU(inplace=True))
        self.branches = nn.ModuleList([square, Snake(a, b, vertical=False), Snake(a, b, vertical=True)])
        self.merge = nn.Sequential(nn.Conv2d(3 * b, b, 3, padding=1), group_norm(b), nn.ReLU(inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([branch(x) for branch in self.branches], 1))


class Residual(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(c, c, 3, padding=1, padding_mode="reflect", bias=False)
        self.conv2 = nn.Conv2d(c, c, 3, padding=1, padding_mode="reflect", bias=False)
        self.norm1, self.norm2 = group_norm(c), group_norm(c)
        self.step, self.style = nn.Linear(c, c), nn.Linear(c, 2 * c)

    def forward(self, x: Tensor, step: Tensor, noise: Tensor) -> Tensor:
        scale, shift = self.style(noise)[..., None, None].chunk(2, 1)
        y = self.norm1(self.conv1(x) + self.step(step)[..., None, None])
        # Adding 1 here starts the scale's bias at 1, whatever the initialisation does.
        return x + self.norm2(self.conv2((y * (1 + scale) + shift).relu_()))


class Generator(nn.Module):
    """G(x, i, z), from and to images in [-1, 1]. Only `decode` depends on the step i and the noise z."""

    def __init__(self, width: int, blocks: int, adds_input: bool) -> None:
        super().__init__()
        self.adds_input = adds_input
        c = 8 * width
        self.encoder = nn.ModuleList(Stage(a, b) for a, b in pairwise((3, width, 2 * width, 4 * width, c)))
        self.middle = nn.ModuleList(Residual(c) for _ in range(blocks))
        self.decoder = nn.ModuleList(Stage(3 * b, b) for b in (4 * width, 2 * width, width))
        self.head = nn.Conv2d(width, 3, 1)
        self.step, self.noise = StepEmbedding(c // 2, c), perceptron(c, c, c, c)

    @compilable
    def encode(self, x: Tensor, stages: int | None = None) -> list[Tensor]:
        features: list[Tensor] = []
        for stage in list(self.encoder)[:stages]:
            features.append(stage(blur_pool(features[-1]) if features else x))
        return features

    def decode(self, x: Tensor, features: list[Tensor], step: int) -> Tensor:
        z = torch.randn(features[-1].shape[:2], device=features[-1].device)
        embeddings = self.step(step), self.noise(z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt())
        drawn = self.draw(features, *embeddings)
        return (x + drawn).clamp(-1, 1) if self.adds_input else drawn.tanh()

    @compilable  # once for all five steps, since it sees only their embeddings
    def draw(self, features: list[Tensor], step: Tensor, noise: Tensor) -> Tensor:
        *skips, x = features
        for block in self.middle:
            x = block(x, step, noise)
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            x = stage(torch.cat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        return self.head(x).float()


class Critic(nn.Module):
    """A PatchGAN that knows the step: the discriminator D, and the entropy estimator E."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.step = StepEmbedding(4 * width, 4 * width)
        self.convs = nn.ModuleList(
            nn.Conv2d(a, b, 4, padding=1, bias=False) for a, b in pairwise([inputs, *widths])
        )
        self.shifts = nn.ModuleList(nn.Linear(4 * width, c) for c in widths)
        self.norms = nn.ModuleList([nn.Identity(), *(nn.BatchNorm2d(c) for c in widths[1:])])
        self.head = nn.Conv2d(widths[-1], 1, 4, padding=1)

    def forward(self, x: Tensor, step: int) -> Tensor:
        embedding = self.step(step)
        for depth, (conv, shift, norm) in enumerate(zip(self.convs, self.shifts, self.norms, strict=True)):
            x = conv(blur_pool(x) if depth else x) + shift(embedding)[..., None, None]
            x = F.leaky_relu_(norm(x), 0.2)
        return self.head(x).float()


def bridge(x: Tensor, target: Tensor, step: int, tau: float) -> Tensor:
    """Move `x` from `step` to the next, along a Brownian bridge that ends at `target`."""
    interval = TIMES[step + 1] - TIMES[step]
    share = interval / (1 - TIMES[step])
    return x.lerp(target, share) + math.sqrt(tau * interval * (1 - share)) * torch.randn_like(x)


class Method(Trainable):
    settings: Settings
    training_only = ("discriminator", "energy", "heads")

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        width = settings.width
        self.generator = Generator(width, settings.blocks, settings.adds_input)
        self.discriminator, self.energy = Critic(3, 2 * width), Critic(12, 2 * width)
        self.heads = nn.ModuleList(projection_head(width * 2**stage, 8 * width) for stage in range(TAPPED))
        for layer in self.modules():
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear):
                nn.init.xavier_normal_(layer.weight, settings.init_gain)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, 1, 0.02)
        if settings.adds_input:
            nn.init.xavier_normal_(self.generator.head.weight, 0.02)

    def enhance(self, low: Tensor) -> Tensor:
        """The first of the chain's five outputs, which is the one that the authors' code scores."""
        x = 2 * low - 1
        return (self.generator.decode(x, self.generator.encode(x), 0) + 1) / 2

    def optimizers(self) -> dict[str, Optimizer]:
        groups = {
            "discriminator": [*self.discriminator.parameters()],
            "energy": [*self.energy.parameters()],
            "generator": [*self.generator.parameters(), *self.heads.parameters()],
        }
        return {
            name: Adam(group, self.settings.learning_rate, (0.5, 0.999)) for name, group in groups.items()
        }

    def schedule(self, fraction: float) -> float:
        return linear_decay(fraction)

    def chain(self, x: Tensor, step: int) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The state at `step`, G's output there (alone with a gradient), and the tapped features of `x`."""
        for i in range(step + 1):
            with torch.set_grad_enabled(i == step):
                features = self.generator.encode(x)
                output = self.generator.decode(x, features, i)
            if i == 0:
                sources = [tapped.detach() for tapped in features[:TAPPED]]
            if i < step:
                x = bridge(x, output, i, self.settings.tau)
        return x, output, sources

    def entropy(self, pair: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """M and Z: E's mean score for a pair beside itself, and its log-partition beside another."""
        other = pair.roll(1, 0) if len(pair) > 1 else pair.flip(2, 3)
        joint, independent = (self.energy(torch.cat([pair, second], 1), step) for second in (pair, other))
        return joint.mean(), independent.flatten().logsumexp(0)

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        settings, n = self.settings, len(batch.low)
        step = int(torch.randint(STEPS, ()))  # drawn on the CPU, so a GPU is not kept waiting
        images = torch.cat([batch.low, batch.clean])  # G treats each image alone, so x and y share a pass
        states, outputs, sources = self.chain(2 * images - 1, step)
        state, output = states[:n], outputs[:n]
        pair = torch.cat([state, output], 1)

        real = least_squares(self.discriminator(2 * batch.clean - 1, step), real=True)
        fake = least_squares(self.discriminator(output.detach(), step), real=False)
        yield "discriminator", {"real": real / 2, "fake": fake / 2}

        joint, partition = self.entropy(pair.detach(), step)
        yield "energy", {"bound": partition - joint, "penalty": partition.square()}

        joint, partition = self.entropy(pair, step)
        sb = settings.tau * (F.mse_loss(output, state) - (STEPS - step) / STEPS * (joint - partition))
        tapped = zip(self.heads, sources, self.generator.encode(outputs, TAPPED), strict=True)
        nce = [  # x and y each draw their own positions
            patch_nce(head, source, result, settings.patches)
            for head, before, after in tapped
            for source, result in zip(before.chunk(2), after.chunk(2), strict=True)
        ]
        terms = {
            "adversarial": least_squares(self.discriminator(output, step), real=True),
            "sb": settings.lambda_sb * sb,
            "nce": settings.lambda_nce * torch.stack(nce).mean(),
            "ssim": settings.lambda_ssim * (1 - ssim(images, (outputs + 1) / 2)),
        }
        yield "generator", terms
