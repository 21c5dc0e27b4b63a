"""Vessel segmenters. Each maps images whose sides are divisible by 2**depth to logits."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PReLU(nn.PReLU):
    """PyTorch finds the slope's gradient even if it is frozen: a quarter of a narrow S_N's time on a CPU.

    A leaky ReLU does not, and in float32 gives the same bits.
    """

    def forward(self, x: Tensor) -> Tensor:
        plain = x.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()
        if plain and x.requires_grad and not self.weight.requires_grad:
            return F.leaky_relu(x, self.weight.item())
        return super().forward(x)


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def plain_block(inputs: int, outputs: int) -> nn.Sequential:
    first = conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    return nn.Sequential(*first, conv(outputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def preactivated_block(inputs: int, outputs: int) -> nn.Sequential:
    first = PReLU(), nn.BatchNorm2d(inputs), conv(inputs, outputs)
    return nn.Sequential(*first, PReLU(), nn.BatchNorm2d(outputs), conv(outputs, outputs))


class Hourglass(nn.Module):
    """The body of a U-Net, from RGB to `width` features."""

    def __init__(self, width: int, depth: int, block: Callable[[int, int], nn.Sequential]) -> None:
        super().__init__()
        steps = list(pairwise(width * 2**level for level in range(depth + 1)))
        self.stem = block(3, width)
        self.encoder = nn.ModuleList(block(narrow, wide) for narrow, wide in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in steps[::-1])
        self.decoder = nn.ModuleList(block(wide, narrow) for narrow, wide in steps[::-1])

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for encode in self.encoder:
            skips.append(x)
            x = encode(F.max_pool2d(x, 2))
        for up, decode in zip(self.up, self.decoder, strict=True):
            x = decode(torch.cat([up(x), skips.pop()], 1))
        return x


class UNet(nn.Sequential):
    """The plain U-Net of the downstream task."""

    def __init__(self, width: int = 64, depth: int = 4) -> None:
        super().__init__(Hourglass(width, depth, plain_block), nn.Conv2d(width, 1, 1))


class CascadeStage(nn.Module):
    def __init__(self, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        self.body = Hourglass(width, depth, preactivated_block)
        del self.body.stem[:2]  # the image itself is neither activated nor normalised
        self.head = preactivated_block(width + 3, outputs)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(torch.cat([self.body(image), image], 1))


class Cascade(nn.Sequential):
    """S_N, from Study Group Learning: one U-Net redraws the image, and a second segments the result."""

    def __init__(self, width: int = 32, depth: int = 4) -> None:
        super().__init__(CascadeStage(width, depth, 3), nn.Sigmoid(), CascadeStage(width, depth, 1))
