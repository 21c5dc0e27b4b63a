"""Training steps, written the way the released code runs them."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.peers.topology import CofaceLoss
from fundusbench.method import Batch, Progress, Update
from fundusbench.nn.generator import AttentionBlock, Generator, resample
from fundusbench.nn.losses import C1, C2, SCALE_WEIGHTS, SIGMA, WINDOW
from fundusbench.nn.wasserstein import StructuralGAN, WassersteinGAN
from fundusbench.training.step import Training


def as_released(training: Training[Batch]) -> None:
    """The default layout, for a training in float32. OTRE-GAN and TPOT also get their released step."""
    method, batches = training.learner, training.batches

    def plain_batch(step: int) -> Batch:
        fields = vars(batches(step)).items()
        tensors: dict[str, Any] = {name: x.contiguous() for name, x in fields if isinstance(x, Tensor)}
        return Batch(**tensors)

    training.batches = plain_batch
    method.to(memory_format=torch.contiguous_format)
    if isinstance(method, StructuralGAN):
        method.updates = partial(released_updates, method)  # type: ignore[method-assign]


def ms_ssim(a: Tensor, b: Tensor) -> Tensor:
    """By depthwise convolutions, as in the package pytorch_msssim, over the scales that fit."""
    taps = (-((torch.arange(WINDOW, device=a.device) - WINDOW // 2) ** 2) / (2 * SIGMA**2)).softmax(0)
    window = taps.repeat(3, 1, 1, 1)
    weights = [weight for scale, weight in enumerate(SCALE_WEIGHTS) if a.shape[2] > (WINDOW - 1) * 2**scale]

    def blur(x: Tensor) -> Tensor:
        return F.conv2d(F.conv2d(x, window.mT, groups=3), window, groups=3)

    factors = []
    for scale, weight in enumerate(weights, 1):
        mean_a, mean_b = blur(a), blur(b)
        variances = blur(a * a) - mean_a**2 + blur(b * b) - mean_b**2
        similarity = (2 * (blur(a * b) - mean_a * mean_b) + C2) / (variances + C2)
        if scale == len(weights):
            similarity = similarity * (2 * mean_a * mean_b + C1) / (mean_a**2 + mean_b**2 + C1)
        factors.append(similarity.mean((2, 3)).relu() ** (weight * sum(SCALE_WEIGHTS) / sum(weights)))
        a, b = (F.avg_pool2d(x, 2, padding=x.shape[2] % 2) for x in (a, b))
    return reduce(torch.mul, factors).mean()


def generate(network: Generator, image: Tensor) -> Tensor:
    def blocks(stage: torch.nn.Sequential, x: Tensor) -> Tensor:
        for block in stage:
            assert isinstance(block, AttentionBlock)
            residual = block.body(x)
            x = x + residual * block.gate(residual.mean((2, 3))[:, None]).sigmoid()[:, 0, :, None, None]
        return x

    e1 = blocks(network.encode1, network.stem(image))
    e2 = blocks(network.encode2, network.down2(resample(e1, 0.5)))
    d3 = blocks(network.decode3, blocks(network.encode3, network.down3(resample(e2, 0.5))))
    d2 = blocks(network.decode2, network.up2(resample(d3, 2)) + blocks(network.skip2, e2))
    d1 = blocks(network.decode1, network.up1(resample(d2, 2)) + blocks(network.skip1, e1))
    return (image + network.head(d1)).clamp(0, 1)


def released_updates(method: WassersteinGAN, batch: Batch, progress: Progress) -> Iterator[Update]:
    settings, critic, x, y = method.settings, method.critic, batch.low, batch.clean
    with torch.no_grad():
        fake = generate(method.generator, x)
    yield "critic", {"wasserstein": critic(fake).mean() - critic(y).mean()}
    yield "critic", {"penalty": settings.lambda_penalty * method.gradient_penalty(fake, y)}

    output = generate(method.generator, x)
    terms = {
        "adversarial": -critic(output).mean(),
        "transport": settings.lambda_ssim * (1 - ms_ssim(output, x)),
        "identity": settings.lambda_idt * (1 - ms_ssim(generate(method.generator, y), y)),
    }
    if segment := getattr(method, "segment", None):
        with torch.no_grad():
            vessels = segment(x)
        terms["topology"] = settings.lambda_topo * CofaceLoss(settings.patch_size)(segment(output), vessels)
    yield "generator", terms
