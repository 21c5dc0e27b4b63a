"""PSNR over the whole frame, black corners included, as the TPOT authors score it."""

from fundusbench.data.formats.stored import Pixels
from fundusbench.scoring.fidelity import Mask, psnr

META = {
    "label": "PSNR",
    "better": "higher",
    "digits": 2,
    "tables": ["table1", "table2"],
    "definition": "Peak signal-to-noise ratio against the clean original in dB, over the whole frame. Equal"
    " images get 100.",
}
FULL_DEPTH = True  # `fundusbench score` passes 16-bit files as they are


def score(candidate: Pixels, reference: Pixels, mask: Mask) -> float:
    return psnr(candidate, reference)
