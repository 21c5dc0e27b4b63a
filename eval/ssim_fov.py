"""SSIM inside the field of view only."""

from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask, ssim

META = {"label": "SSIM in field", "better": "higher", "digits": 4, "tables": ["fidelity"]}


def score(candidate: Image, reference: Image, mask: Mask) -> float:
    return ssim(candidate, reference, mask)
