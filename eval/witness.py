"""The second-photograph test: does a method reveal what another photograph of the same eye confirms?

Vessels are found by the judge. Lengths are pooled over the photographs, because a very poor one has hardly
any centreline to divide by. The columns `*_alone` hold each photograph's own score.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.pooled import pooled, ratio
from fundusbench.scoring.witness import CONFIRMED, LOST, UNCONFIRMED, Witness
from fundusbench.task import Evaluation, Scores
from fundusbench.training.vessels import load_segmenter, predict

META = {
    "images": "real",
    "needs": ["views"],
    "judge": True,
    "columns": {
        "detail_agreement": {
            "label": "Detail agreement",
            "better": "higher",
            "digits": 3,
            "tables": ["real", "table2"],
            "definition": "The local correlation of the output's fine detail with that of a second "
            "photograph of the same eye. Contrast alone does not move it.",
        },
        "vessels_gained": {
            "label": "Vessels gained",
            "better": "higher",
            "digits": 3,
            "tables": ["real", "table2"],
            "definition": "Vessel centreline added minus that lost, both as far as the second photograph "
            "confirms them, as a share of the input's centreline.",
        },
        "added_confirmed": {
            "label": "Added, confirmed",
            "better": "higher",
            "digits": 2,
            "tables": ["real"],
            "definition": "The share of the added centreline that the second photograph confirms. Invented "
            "vessels get 0, and faint true ones well under 1.",
        },
        "added": {
            "label": "Added",
            "better": "neither",
            "digits": 3,
            "tables": [],
            "definition": "Centreline that only the output has, as a share of the input's.",
        },
        "lost": {
            "label": "Lost",
            "better": "neither",
            "digits": 3,
            "tables": [],
            "definition": "Centreline that only the input has, as a share of the input's.",
        },
    },
}


def evaluate(evaluation: Evaluation, settings: object) -> Scores:
    device = torch.device(evaluation.device)
    assert evaluation.judge
    judge = load_segmenter(evaluation.judge, device)
    return testify(evaluation, lambda image: predict(judge, [image], device)[0] > 0.5)


def testify(evaluation: Evaluation, find_vessels: Callable[[Image], Mask]) -> Scores:
    poor, second, outputs = evaluation.part("poor"), evaluation.part("witness"), evaluation.outputs("poor")
    rows: Scores = []
    patients, lengths, marks = [], [], np.zeros(poor["mask"].shape, np.uint8)
    for index, row in enumerate(poor.rows):
        if second.rows[index]["dropped"]:
            rows.append(row | {"detail_agreement": np.nan})
            continue
        field = poor["mask"][index] == 255
        witness = Witness(second["low"][index], second["mask"][index] == 255, field)
        before, after = (find_vessels(image) & field for image in (poor["low"][index], outputs[index]))
        added, lost = (
            witness.centreline(after, apart_from=before),
            witness.centreline(before, apart_from=after),
        )
        patients.append(row["patient"])
        lengths.append(
            [witness.centreline(before).length, added.length, lost.length, added.confirmed, lost.confirmed]
        )
        marks[index] = added.pixels * np.where(witness.dark, CONFIRMED, UNCONFIRMED) + lost.pixels * LOST
        alone = {f"{name}_alone": value for name, value in shares(np.array(lengths[-1])).items()}
        rows.append(row | {"detail_agreement": witness.detail_agreement(outputs[index])} | alone)
    np.save(evaluation.output / "marks.npy", marks)
    every = np.array(lengths).reshape(-1, 5)
    return rows + pooled(patients, lambda chosen: shares(every[chosen].sum(0)))


def shares(lengths: NDArray[np.float64]) -> dict[str, float]:
    before, added, lost, confirmed_added, confirmed_lost = lengths
    return {
        "vessels_gained": ratio(confirmed_added - confirmed_lost, before),
        "added_confirmed": ratio(confirmed_added, added),
        "added": ratio(added, before),
        "lost": ratio(lost, before),
    }
