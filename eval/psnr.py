"""PSNR over the whole frame, black corners included, as the TPOT authors score it."""

from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask, psnr

META = {"label": "PSNR", "better": "higher", "digits": 2, "tables": ["table1", "table2"]}


def score(candidate: Image, reference: Image, mask: Mask) -> float:
    return psnr(candidate, reference)
