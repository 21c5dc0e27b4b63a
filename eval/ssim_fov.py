"""SSIM inside the field of view only."""

from fundusbench.data.formats.stored import Pixels
from fundusbench.scoring.fidelity import Mask, ssim

META = {
    "label": "SSIM in field",
    "better": "higher",
    "digits": 4,
    "tables": ["fidelity"],
    "definition": "SSIM against the clean original, inside the field of view only.",
}
FULL_DEPTH = True  # `fundusbench score` passes 16-bit files as they are


def score(candidate: Pixels, reference: Pixels, mask: Mask) -> float:
    return ssim(candidate, reference, mask)
