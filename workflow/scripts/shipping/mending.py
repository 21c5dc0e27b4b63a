"""Relight's training for the shipped lighting, which also meets haze and large lesions."""

from collections.abc import Iterator

import fundusbench.methods.relight as relight
import torch

from fundusbench.method import Batch, Progress, Update
from fundusbench.nn.losses import ssim

from .faults import hazy
from .lesions import drawn_lesions, lesion_error

DISEASED = 0.45  # the share of the images that get each kind of lesion
HAZY = 0.25  # of each batch. The rest have Relight's own faults.
LAMBDA_LESIONS = 0.6


class Mending(relight.Method):
    def updates(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        mask, count = batch.mask, round(HAZY * len(batch.mask))
        gains, covers = drawn_lesions(batch.clean.contiguous(), DISEASED, self.size)
        low, clean = self.simulate((batch.clean * gains).clamp(0, 1), mask)
        # Haze comes alone, or on top of another fault.
        alone = torch.rand(count, 1, 1, 1, device=low.device) < 0.85
        low[:count] = hazy(clean[:count].where(alone, low[:count]), mask[:count])
        output = self.restore(low, mask)
        errors = (output - clean).square().mean((1, 2, 3)).add(1e-10).sqrt()
        terms = {
            "error": errors.mean(),
            "ssim": self.settings.lambda_ssim * (1 - ssim(output, clean)),
            "lesions": LAMBDA_LESIONS * lesion_error(output, clean, covers * (mask == 1)),
        }
        yield "relight", terms
