"""PSNR inside the field of view only."""

from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask, psnr

META = {"label": "PSNR in field", "better": "higher", "digits": 2, "tables": ["fidelity"]}


def score(candidate: Image, reference: Image, mask: Mask) -> float:
    return psnr(candidate, reference, mask)
