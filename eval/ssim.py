"""SSIM over the whole frame, black corners included, as the TPOT authors score it."""

from fundusbench.data.formats.stored import Pixels
from fundusbench.scoring.fidelity import Mask, ssim

META = {
    "label": "SSIM",
    "better": "higher",
    "digits": 4,
    "tables": ["table1", "table2"],
    "definition": "Structural similarity to the clean original, over the whole frame with its black "
    "corners: a Gaussian window of 11 px, averaged over RGB.",
}
FULL_DEPTH = True  # `fundusbench score` passes 16-bit files as they are


def score(candidate: Pixels, reference: Pixels, mask: Mask) -> float:
    return ssim(candidate, reference)
