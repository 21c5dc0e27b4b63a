"""PSNR inside the field of view only."""

from fundusbench.data.formats.stored import Pixels
from fundusbench.scoring.fidelity import Mask, psnr

META = {
    "label": "PSNR in field",
    "better": "higher",
    "digits": 2,
    "tables": ["fidelity"],
    "definition": "PSNR against the clean original in dB, inside the field of view only.",
}
FULL_DEPTH = True  # `fundusbench score` passes 16-bit files as they are


def score(candidate: Pixels, reference: Pixels, mask: Mask) -> float:
    return psnr(candidate, reference, mask)
