"""cofe-Net: a supervised two-scale correction network, guided by a vessel branch and an artifact branch.

Follows the authors' code, joanshen0508/Fundus-correction-cofe-Net, except that:

- The vessel branch starts from an ImageNet ResNet-34, not from CE-Net's DRIVE weights, which are a
  separate download. Its labels were not released, so S_N labels the clean image.
- The released training step lacks the artifact branch. Here its map regresses on the degradation's spots.
- The optic-disc term is left out, because the disc boxes were not released.
- Every sample is degraded anew, as there, but by the benchmark's model and not with the older constants.
- The released network needs 192 px. Below that the pyramid's windows shrink to fit, and below 64 px the
  encoder's last stage keeps its size, so that BatchNorm has more than one pixel.
- Away from the paper's width, the initial weights are rescaled to keep each layer's gain.
- `init: identity` takes He's weights, with a path that carries the image through unchanged. A short
  run has no time to find that path, and gives a blur.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer
from torchvision.models.resnet import BasicBlock

from fundusbench.errors import BenchError
from fundusbench.method import Aids, Batch, Progress, Trainable, Update
from fundusbench.nn.compiling import compilable
from fundusbench.nn.losses import linear_decay
from fundusbench.settings import MixedPrecisionSettings

META = {
    "label": "cofe-Net",
    "supervision": "paired",
    "citation": "cofe-Net, https://github.com/joanshen0508/Fundus-correction-cofe-Net",
    "segmenter": True,
    "sides": {"multiple_of": 32},
}


class Settings(MixedPrecisionSettings):
    samples: PositiveInt = 1_500_000
    batch_size: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-4
    flips: bool = False
    fresh_degradations: bool = True
    scale: PositiveInt = 2
    pretrained: str | None = "resnet34"
    width: int = Field(default=32, ge=4, multiple_of=2)  # of the first stage; every branch scales with it
    blocks: PositiveInt = 3  # residual blocks in each stage of the correction network
    encoder_blocks: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    init: Literal["paper", "identity"] = "paper"  # "identity" is for short runs
    lambda_vessels: NonNegativeFloat = 0.1
    lambda_spots: NonNegativeFloat = 10.0


PAPER_WIDTH, RESNET34_BLOCKS = 32, (3, 4, 6, 3)
PYRAMID = (2, 3, 5, 6)


def conv_relu(a: int, b: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(a, b, kernel, stride, kernel // 2), nn.ReLU(inplace=True))


def up(a: int, b: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(a, b, 4, stride=2, padding=1)


def halve(x: Tensor) -> Tensor:
    """For masks."""
    return F.avg_pool2d(x, 2)


def half_size(images: Tensor) -> Tensor:
    """Bicubic, as Pillow has it."""
    return F.interpolate(images, scale_factor=0.5, mode="bicubic", antialias=True).clamp(0, 1)


class Norm(nn.BatchNorm2d):
    """BatchNorm that at inference takes each image's own statistics, as the authors' test script does."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.training else F.instance_norm(x, weight=self.weight, bias=self.bias)


def resnet(width: int, blocks: tuple[int, ...], last_stride: int) -> nn.Sequential:
    """A ResNet without its classifier, under torchvision's names. Torchvision's own has a fixed width."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False),
        bn1=Norm(width),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1),
    )
    a = width
    for stage, (count, stride) in enumerate(zip(blocks, (1, 2, 2, last_stride), strict=True)):
        b = width * 2**stage
        skip = nn.Sequential(nn.Conv2d(a, b, 1, stride, bias=False), Norm(b)) if stage else None
        rest = (BasicBlock(b, b, norm_layer=Norm) for _ in range(count - 1))
        layers[f"layer{stage + 1}"] = nn.Sequential(BasicBlock(a, b, stride, skip, norm_layer=Norm), *rest)
        a = b
    return nn.Sequential(layers)


def decoder_block(a: int, b: int, stride: int = 2) -> nn.Sequential:
    c = a // 4
    convs = nn.Conv2d(a, c, 1), nn.ConvTranspose2d(c, c, 3, stride, 1, stride - 1), nn.Conv2d(c, b, 1)
    return nn.Sequential(
        *(m for conv in convs for m in (conv, Norm(conv.out_channels), nn.ReLU(inplace=True)))
    )


class VesselBranch(nn.Module):
    """CE-Net. Its decoder's features guide the correction; its head serves only the loss."""

    def __init__(self, width: int, blocks: tuple[int, ...], size: int) -> None:
        super().__init__()
        c, last_stride = 2 * width, 2 if size >= 64 else 1
        self.encoder = resnet(c, blocks, last_stride)
        self.k1, self.k3, self.k5 = (nn.Conv2d(8 * c, 8 * c, 3, padding=d, dilation=d) for d in (1, 3, 5))
        self.j = nn.Conv2d(8 * c, 8 * c, 1)
        self.pyramid = nn.Conv2d(8 * c, 1, 1)
        self.u4 = decoder_block(8 * c + len(PYRAMID), 4 * c, last_stride)
        self.u3, self.u2, self.u1 = decoder_block(4 * c, 2 * c), decoder_block(2 * c, c), decoder_block(c, c)
        self.head = nn.Sequential(
            up(c, width), nn.ReLU(inplace=True), conv_relu(width, width, 3), nn.Conv2d(width, 1, 3, padding=1)
        )

    def forward(self, low: Tensor) -> list[Tensor]:
        x, features = 3.2 * low - 1.6, []
        for layer in self.encoder:
            x = layer(x)
            features.append(x)
        e1, e2, e3, e4 = features[-4:]
        near = self.k1(e4)
        far = self.k3(near)
        h = e4 + near.relu() + sum(self.j(path).relu() for path in (self.k3(e4), far, self.k5(far)))
        side = h.shape[2:]
        pooled = (self.pyramid(F.max_pool2d(h, min(window, *side))) for window in PYRAMID)
        h = torch.cat([*(F.interpolate(level, side, mode="bilinear") for level in pooled), h], 1)
        d3 = self.u3(self.u4(h) + e3) + e2
        d2 = self.u2(d3) + e1
        return [self.u1(d2), d2, d3]


def artifact_branch(width: int) -> nn.Sequential:
    """Maps an image to where its artifacts are, at half size."""
    layers: list[nn.Module] = [nn.MaxPool2d(2)]
    for a, b in pairwise((3, 2 * width, 4 * width, 8 * width)):
        layers += [conv_relu(a, b, 3), nn.MaxPool2d(2)]
    for a, b in pairwise((8 * width, 8 * width, 4 * width, 2 * width)):
        layers += [conv_relu(a, b, 3), up(b, b), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(2 * width, 1, 1))


class Residual(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.first, self.second = conv_relu(c, c, 5), nn.Conv2d(c, c, 5, padding=2)

    def forward(self, x: Tensor) -> Tensor:
        u = self.first(x)  # as released, the skip starts here and not at the block's input
        return (u + self.second(u)).relu_()


class Correction(nn.Module):
    """One U-Net, run at half size and then at full size."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()

        def residuals(c: int) -> list[nn.Module]:
            return [Residual(c) for _ in range(blocks)]

        stages = list(pairwise((width, 2 * width, 2 * width, 4 * width)))
        self.stem = nn.Sequential(conv_relu(6, width, 5), *residuals(width))
        self.downs = nn.ModuleList(conv_relu(a, b, 5, stride=2) for a, b in stages)
        self.fuses = nn.ModuleList(nn.Sequential(conv_relu(2 * b, b, 5), *residuals(b)) for _, b in stages)
        self.ups = nn.ModuleList(nn.Sequential(*residuals(b), up(b, a)) for a, b in reversed(stages))
        self.head = nn.Sequential(*residuals(width), nn.Conv2d(width, 3, 5, padding=2))
        self.enlarge = up(3, 3)

    def correct(self, low: Tensor, guess: Tensor, artifacts: Tensor, guides: list[Tensor]) -> Tensor:
        x, skips = self.stem(torch.cat([low, guess], 1)), []
        for depth, (down, fuse, guide) in enumerate(zip(self.downs, self.fuses, guides, strict=True)):
            skips.append(x)
            x = down(x) if depth else down(x) * (1 + artifacts)
            x = fuse(torch.cat([x, guide], 1))
        for stage in self.ups:
            x = stage(x) + skips.pop()
        return self.head(x).float().sigmoid()

    def forward(self, low: Tensor, artifacts: Tensor, guides: list[Tensor]) -> tuple[Tensor, Tensor]:
        half = half_size(low)
        coarse = self.correct(half, half, F.max_pool2d(artifacts, 2), [F.max_pool2d(d, 2) for d in guides])
        return coarse, self.correct(low, self.enlarge(coarse), artifacts, guides)


class Method(Trainable):
    settings: Settings
    masks_output = True

    def __init__(self, settings: Settings, size: int) -> None:
        super().__init__(settings, size)
        self.vessels = VesselBranch(settings.width, settings.encoder_blocks, size)
        self.artifacts = artifact_branch(settings.width)
        self.correction = Correction(settings.width, settings.blocks)
        self.initialise()

    def initialise(self) -> None:
        # These read images, so their fan-in does not change with the width.
        entries = self.vessels.encoder, self.artifacts, self.correction.stem, self.correction.enlarge
        fixed = {convolutions(entry)[0] for entry in entries}
        # At He's gain, each residual block would double the variance and the outputs would start saturated.
        damped: set[nn.Module] = {block.second for block in self.modules() if isinstance(block, Residual)}
        damped |= {convolutions(end)[-1] for end in (self.vessels.head, self.artifacts, self.correction.head)}
        damped.add(convolutions(self.correction.ups)[-1])
        for conv in convolutions(self):
            if self.settings.init == "paper":
                deviation = 0.02 * (1 if conv in fixed else math.sqrt(PAPER_WIDTH / self.settings.width))
            elif conv in damped:
                deviation = 0.02 / math.sqrt(fan_in(conv))
            else:
                deviation = math.sqrt(2 / fan_in(conv))
            nn.init.normal_(conv.weight, 0, deviation)
            if conv.bias is not None:
                nn.init.zeros_(conv.bias)
        if self.settings.init == "identity":
            self.open_path(skipped=damped)

    @torch.no_grad()
    def open_path(self, skipped: set[nn.Module]) -> None:
        """Let the first three channels carry the image along the full-size skip connection."""
        *path, last = convolutions(self.correction.stem) + convolutions(self.correction.head)
        for conv in [*(conv for conv in path if conv not in skipped), last]:
            nn.init.dirac_(conv.weight[:3])
        last.weight.mul_(5)  # sigmoid(5x - 2.5) stays within 0.08 of x
        nn.init.constant_(last.get_parameter("bias"), -2.5)

    def setup(self, aids: Aids) -> None:
        self.segmenter = aids.segmenter
        if not aids.pretrained:
            return
        width, blocks = self.settings.width, self.settings.encoder_blocks
        if (width, blocks) != (PAPER_WIDTH, RESNET34_BLOCKS):
            raise BenchError(
                f"cofenet has `width: {width}` and `encoder_blocks: {list(blocks)}`, but the pretrained "
                f"ResNet-34 fits only {PAPER_WIDTH} and {list(RESNET34_BLOCKS)}. "
                "Set `pretrained: null` to train the encoder from scratch."
            )
        weights = {key: value for key, value in aids.pretrained.items() if not key.startswith("fc.")}
        self.vessels.encoder.load_state_dict(weights)

    def enhance(self, low: Tensor) -> Tensor:
        return self.correction(low, self.artifacts(low), self.vessels(low))[1]

    def optimizers(self) -> dict[str, Optimizer]:
        return {"generator": Adam(self.parameters(), self.settings.learning_rate, (0.5, 0.999))}

    def schedule(self, fraction: float) -> float:
        return linear_decay(fraction)

    @torch.no_grad()
    def label(self, clean: Tensor) -> Tensor:
        """Vessel probabilities. S_N knows vessels only at the preset's size, so it looks there."""
        vessels = self.segmenter(F.avg_pool2d(clean, self.settings.scale))
        return F.interpolate(vessels, clean.shape[2:], mode="bilinear")

    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        assert batch.spots is not None
        yield "generator", self.losses(batch.low, batch.clean, batch.mask, batch.spots)

    @compilable
    def losses(self, low: Tensor, clean: Tensor, mask: Tensor, spots: Tensor) -> dict[str, Tensor]:
        artifacts, guides = self.artifacts(low), self.vessels(low)
        coarse, fine = self.correction(low, artifacts, guides)
        logits = self.vessels.head(guides[0])
        vessels = F.binary_cross_entropy_with_logits(logits, self.label(clean), weight=mask)
        return {
            "fine": ((fine - clean).abs() * mask).mean(),
            "coarse": ((coarse - half_size(clean)).abs() * halve(mask)).mean(),
            "vessels": self.settings.lambda_vessels * vessels,
            "spots": self.settings.lambda_spots * F.mse_loss(artifacts, halve(spots)),
        }


def convolutions(network: nn.Module) -> list[nn.Conv2d | nn.ConvTranspose2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]


def fan_in(conv: nn.Conv2d | nn.ConvTranspose2d) -> float:
    """How many inputs reach one output, on average."""
    return conv.in_channels * math.prod(conv.kernel_size) / (math.prod(conv.stride) if conv.transposed else 1)
