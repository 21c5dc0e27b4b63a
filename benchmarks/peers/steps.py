"""OTRE-GAN's and TPOT's training step, written the way the released code runs it."""

from collections.abc import Iterator

import torch
from pytorch_msssim import ms_ssim
from torch import Tensor

from benchmarks.peers.topology import CofaceLoss
from fundusbench.method import Batch, Progress, Update
from fundusbench.nn.generator import AttentionBlock, Generator, resample
from fundusbench.nn.wasserstein import WassersteinGAN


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
        "transport": settings.lambda_ssim * (1 - ms_ssim(output, x, data_range=1)),
        "identity": settings.lambda_idt * (1 - ms_ssim(generate(method.generator, y), y, data_range=1)),
    }
    if segment := getattr(method, "segment", None):
        with torch.no_grad():
            vessels = segment(x)
        terms["topology"] = settings.lambda_topo * CofaceLoss(settings.patch_size)(segment(output), vessels)
    yield "generator", terms
