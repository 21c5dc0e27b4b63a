"""Linear maps of each pixel or token, sent to oneDNN. On AMD's CPUs it is up to four times as fast as MKL.

PyTorch gives MKL every linear layer and, on one thread, a small batch's 1×1 convolutions unless they are
dilated. Dilation changes nothing in a kernel of one pixel.
"""

from torch import Tensor, nn
from torch.nn import functional as F


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        pixels = x.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        mapped = F.conv2d(pixels, self.weight[..., None, None], self.bias, dilation=2)
        return mapped.permute(0, 2, 3, 1).reshape(*x.shape[:-1], self.out_features)


def dilate_pointwise(network: nn.Module) -> None:
    """Of the 1×1 convolutions that are on a CPU."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.weight.is_cpu:
            layer.dilation = (2, 2)
