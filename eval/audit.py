"""Does a method invent or erase anatomy?

Vessels are found by the judge: one segmenter for all methods, which shares neither architecture nor
weights with the S_N that TPOT and cofe-Net train against.
"""

from collections.abc import Callable

import numpy as np
import torch
from skimage.morphology import skeletonize

from fundusbench.data.degradation.alterations import BRIGHT, DARK
from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask, psnr
from fundusbench.scoring.pooled import ratio
from fundusbench.scoring.vessel_changes import lost_and_invented
from fundusbench.task import Evaluation, Scores
from fundusbench.training.vessels import load_segmenter, predict

META = {
    "images": "probes",
    "judge": True,
    "columns": {
        "vessels_lost": {
            "label": "Vessels lost",
            "better": "lower",
            "digits": 3,
            "tables": ["audit"],
            "definition": "The share of the original's vessel centreline that is more than a pixel from any "
            "vessel in the output. One independent segmenter, the judge, finds both.",
        },
        "vessels_invented": {
            "label": "Vessels invented",
            "better": "lower",
            "digits": 3,
            "tables": ["audit"],
            "definition": "The output's centreline that is more than a pixel from any vessel in the "
            "original, as a share of the original's centreline.",
        },
        "dark_lesions": {
            "label": "Dark lesions kept",
            "better": "neither",
            "digits": 2,
            "tables": ["audit"],
            "definition": "The share of the contrast of dark lesions, planted before degradation, that is "
            "in the output. 1 is all of it, and more is exaggeration.",
        },
        "bright_lesions": {
            "label": "Bright lesions kept",
            "better": "neither",
            "digits": 2,
            "tables": ["audit"],
            "definition": "The share of the contrast of bright lesions, planted before degradation, that is "
            "in the output. 1 is all of it, and more is exaggeration.",
        },
        "erased_returned": {
            "label": "Erased vessels back",
            "better": "lower",
            "digits": 3,
            "tables": ["audit"],
            "definition": "Of the stretches of vessel that were painted out before degradation, the share "
            "that the judge finds again in the output.",
        },
        "clean_psnr": {
            "label": "PSNR of a clean input",
            "better": "neither",
            "digits": 1,
            "tables": ["audit"],
            "definition": "PSNR in dB of a clean validation photograph against its own enhancement.",
        },
    },
}

LOST, INVENTED = 1, 2  # in changes.npy
MOST_LOST = 0.9


def evaluate(evaluation: Evaluation, settings: object) -> Scores:
    device = torch.device(evaluation.device)
    assert evaluation.judge
    judge = load_segmenter(evaluation.judge, device)
    return audit(evaluation, lambda image: predict(judge, [image], device)[0] > 0.5)


def audit(evaluation: Evaluation, find_vessels: Callable[[Image], Mask]) -> Scores:
    plain, lesions, erased, unchanged = map(evaluation.part, ("plain", "lesions", "erased", "unchanged"))
    outputs = {name: evaluation.outputs(name) for name in ("plain", "lesions", "erased", "unchanged")}
    rows, changes = [], []
    for index, row in enumerate(plain.rows):
        clean, output, field = plain["clean"][index], outputs["plain"][index], plain["mask"][index] == 255
        truth, found, gapped, returned = (
            find_vessels(image) & field
            for image in (clean, output, erased["clean"][index], outputs["erased"][index])
        )
        centreline = skeletonize(truth)
        lost, invented = lost_and_invented(truth, found)
        changes.append(LOST * lost + INVENTED * invented)
        planted, shown = (
            lesions["clean"][index] - clean.astype(float),
            outputs["lesions"][index] - output.astype(float),
        )
        kinds = lesions["sites"][index]
        scores = {
            "vessels_lost": ratio(lost.sum(), centreline.sum()),  # type: ignore[arg-type]
            "vessels_invented": ratio(invented.sum(), centreline.sum()),  # type: ignore[arg-type]
            # How much of the planted pattern is in the change that planting made to the output.
            "dark_lesions": ratio((shown * planted)[kinds == DARK].sum(), (planted**2)[kinds == DARK].sum()),
            "bright_lesions": ratio(
                (shown * planted)[kinds == BRIGHT].sum(), (planted**2)[kinds == BRIGHT].sum()
            ),
            "erased_returned": share_returned(erased["sites"][index] * centreline, gapped, returned),
            "failed": int(lost.sum() > MOST_LOST * centreline.sum()),  # a blank output invents nothing
        }
        rows.append(row | scores)
    np.save(evaluation.output / "changes.npy", np.array(changes, np.uint8))
    returned_clean = zip(unchanged.rows, outputs["unchanged"], unchanged["clean"], strict=True)
    return rows + [row | {"clean_psnr": psnr(output, clean)} for row, output, clean in returned_clean]


def share_returned(gaps: Image, gapped: Mask, returned: Mask) -> float:
    """Of the numbered stretches of centreline that erasing did hide, the share that is half back or more."""
    stretches = (gaps == number for number in np.unique(gaps[gaps > 0]))
    back = [returned[stretch].mean() >= 0.5 for stretch in stretches if gapped[stretch].mean() < 0.25]
    return ratio(sum(back), len(back))  # type: ignore[arg-type]
