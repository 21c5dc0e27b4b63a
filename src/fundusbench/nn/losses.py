"""Loss terms and schedules that several methods share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fundusbench.nn.compiling import compilable
from fundusbench.precision import full_precision

WINDOW, SIGMA = 11, 1.5
C1, C2 = 0.01**2, 0.03**2
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
TEMPERATURE = 0.07  # of the patch contrastive loss


def _window_matrix(side: int, like: Tensor) -> Tensor:
    """A Gaussian filter without padding, as a matrix: far faster than a depthwise convolution."""
    start = torch.arange(side - WINDOW + 1, device=like.device)
    offset = torch.arange(side, device=like.device)[:, None] - start - WINDOW // 2
    taps = torch.exp(-(offset.to(like.dtype) ** 2) / (2 * SIGMA**2)) * (offset.abs() <= WINDOW // 2)
    return taps / taps.sum(0)


def _ssim_terms(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """SSIM and its contrast-structure factor, for each image and channel."""
    down, across = (_window_matrix(side, a) for side in a.shape[2:])
    a, b = a.contiguous(), b.contiguous()
    mean_a, mean_b, squares, product = (down.T @ (x @ across) for x in (a, b, a * a + b * b, a * b))
    mean_squares, mean_product = mean_a * mean_a + mean_b * mean_b, mean_a * mean_b
    structure = (2 * (product - mean_product) + C2) / (squares - mean_squares + C2)
    luminance = (2 * mean_product + C1) / (mean_squares + C1)
    return (luminance * structure).mean((2, 3)), structure.mean((2, 3))


@compilable
@full_precision
def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Single-scale SSIM, floored at 0 for each channel and averaged."""
    return _ssim_terms(a, b)[0].relu().mean()


@compilable
@full_precision
def ms_ssim(a: Tensor, b: Tensor) -> Tensor:
    """Multi-scale SSIM. Images of 160 px or less use the scales that fit, reweighted to the same sum."""
    scales = sum(min(a.shape[2:]) > (WINDOW - 1) * 2**scale for scale in range(len(SCALE_WEIGHTS)))
    stretch = sum(SCALE_WEIGHTS) / sum(SCALE_WEIGHTS[:scales])
    result = a.new_ones(())
    for scale, weight in enumerate(SCALE_WEIGHTS[:scales]):
        if scale:
            padding = (a.shape[2] % 2, a.shape[3] % 2)
            a, b = F.avg_pool2d(a, 2, padding=padding), F.avg_pool2d(b, 2, padding=padding)
        full, structure = _ssim_terms(a, b)
        result = result * (full if scale == scales - 1 else structure).relu() ** (weight * stretch)
    return result.mean()


def least_squares(scores: Tensor, real: bool) -> Tensor:
    """The least-squares GAN loss of `scores` that should say real (1) or fake (0)."""
    return (scores.float() - float(real)).square().mean()


def projection_head(channels: int, width: int) -> nn.Sequential:
    """Maps one layer's feature vectors to where `patch_nce` compares them."""
    return nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, width))


def patch_nce_terms(head: nn.Module, source: Tensor, output: Tensor, patches: int) -> tuple[Tensor, Tensor]:
    """Each sampled vector of `output` must pick out the vector at the same place in `source`.

    Returns the cross-entropy of each image at each place, and the places as indices of the flattened map.
    """
    places = torch.randperm(source.shape[2] * source.shape[3], device=source.device)[:patches]

    def project(features: Tensor) -> Tensor:
        return F.normalize(head(features.flatten(2).mT.index_select(1, places)), dim=2)

    with torch.no_grad():
        keys = project(source)
    return -(project(output) @ keys.mT / TEMPERATURE).log_softmax(2).diagonal(dim1=1, dim2=2), places


def patch_nce(head: nn.Module, source: Tensor, output: Tensor, patches: int) -> Tensor:
    """The patch contrastive loss, with every place counting alike."""
    return patch_nce_terms(head, source, output, patches)[0].mean()


def step_decay(fraction: float) -> float:
    """Constant for the first half of training, then a tenth of that."""
    return 1.0 if fraction < 0.5 else 0.1


def linear_decay(fraction: float) -> float:
    """Constant for the first half of training, then falling linearly to 0."""
    return min(1.0, 2 * (1 - fraction))


def cosine_decay(fraction: float) -> float:
    """Half a cosine, from 1 to 0."""
    return (1 + math.cos(math.pi * fraction)) / 2
