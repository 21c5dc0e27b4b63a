"""OTRE's generator: a residual U-Net with channel attention and no normalisation layers."""

from functools import cache
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from fundusbench.nn import compiling


def conv(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)


def resample(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


class AttentionBlock(nn.Module):
    """A residual block whose channels are gated by a 1-D convolution over their means."""

    def __init__(self, channels: int, kernel: int, activation: nn.PReLU) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(channels, channels, 3), activation, conv(channels, channels, 3))
        self.gate = nn.Conv1d(1, 1, kernel, padding=kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.body(x)
        # The gradient of `mean` is written out in full and in another layout; that of `sum` is a view.
        means = residual.sum((2, 3)) / residual[0, 0].numel()
        gate = self.gate(means[:, None]).sigmoid()
        return x.addcmul(residual, gate[:, 0, :, None, None])


class Generator(nn.Module):
    """Maps images whose sides are divisible by 4 to images. The output is not clamped."""

    def __init__(self, widths: tuple[int, int, int], spectral: bool) -> None:
        super().__init__()
        self.widths, self.spectral = tuple(widths), spectral
        full, half, quarter = widths
        activation = nn.PReLU()  # one slope for the whole network

        def blocks(channels: int, kernel: int, count: int = 2) -> nn.Sequential:
            return nn.Sequential(*(AttentionBlock(channels, kernel, activation) for _ in range(count)))

        self.stem, self.head = conv(3, full, 3), conv(full, 3, 1)
        self.encode1, self.encode2 = blocks(full, 3, count=3), blocks(half, 5)
        self.encode3, self.decode3 = blocks(quarter, 7), blocks(quarter, 3)
        self.skip2, self.decode2 = blocks(half, 5, count=1), blocks(half, 5)
        self.skip1, self.decode1 = blocks(full, 7, count=1), blocks(full, 7)
        if spectral:
            for layer in list(self.modules()):
                if isinstance(layer, nn.Conv1d | nn.Conv2d):
                    spectral_norm(layer)
        # The resampling convolutions come after that loop because they take no spectral norm.
        self.down2, self.down3 = conv(full, half, 1), conv(half, quarter, 1)
        self.up2, self.up1 = conv(quarter, half, 1), conv(half, full, 1)

    def forward(self, image: Tensor) -> Tensor:
        if self.spectral and compiling.is_wanted():
            # Spectral norm updates its vectors in place, which a compiled graph that runs twice before its
            # backward pass cannot bear. So the weights are normalised out here, and handed to the graph.
            plain = skeleton(self.widths)
            weights = {name: attrgetter(name)(self) for name in plain.state_dict()}
            return with_weights(plain, weights, image)
        return self.restore(image)

    @compiling.compilable
    def restore(self, image: Tensor) -> Tensor:
        e1 = self.encode1(self.stem(image))
        e2 = self.encode2(self.down2(resample(e1, 0.5)))
        d3 = self.decode3(self.encode3(self.down3(resample(e2, 0.5))))
        # A 1×1 convolution commutes with enlarging, and is four times cheaper before it.
        d2 = self.decode2(resample(self.up2(d3), 2) + self.skip2(e2))
        d1 = self.decode1(resample(self.up1(d2), 2) + self.skip1(e1))
        return image + self.head(d1)


@cache
def skeleton(widths: tuple[int, int, int]) -> Generator:
    """The layers without spectral norm, and without values."""
    with torch.device("meta"):
        return Generator(widths, spectral=False)


@compiling.compilable
def with_weights(network: nn.Module, weights: dict[str, Tensor], image: Tensor) -> Tensor:
    return torch.func.functional_call(network, weights, (image,), tie_weights=False)
