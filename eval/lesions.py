"""Real lesions: how much of their contrast does a method keep?

A mean hides the few lesions that vanish, so the share that fades is given too. Nothing is trained, so the
training and test parts both count.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fundusbench.data.sources.inventory import LESIONS
from fundusbench.scoring.lesions import FADED, contrast_kept
from fundusbench.scoring.pooled import pooled
from fundusbench.task import Evaluation, Scores

META = {
    "images": "lesions",
    "columns": {
        "kept_untouched": {
            "label": "Contrast kept, untouched",
            "better": "neither",
            "digits": 2,
            "tables": ["lesions"],
            "definition": "The mean share of a lesion's contrast that is in the enhancement of the "
            "photograph as it was taken. 1 is all of it, and more is exaggeration.",
        },
        "faded_untouched": {
            "label": "Faded, untouched",
            "better": "lower",
            "digits": 3,
            "tables": ["lesions"],
            "definition": "The share of those lesions that keep under 0.7 of their contrast.",
        },
        "kept_degraded": {
            "label": "Contrast kept, degraded",
            "better": "neither",
            "digits": 2,
            "tables": ["lesions"],
            "definition": "The mean share of a lesion's contrast that is in the enhancement of a degraded "
            "copy. 1 is all of it, and more is exaggeration.",
        },
        "faded_degraded": {
            "label": "Faded, degraded",
            "better": "lower",
            "digits": 3,
            "tables": ["lesions"],
            "definition": "The share of those lesions that keep under 0.7 of their contrast.",
        },
        "kept": {
            "label": "Kept: {size} {kind}",
            "better": "neither",
            "digits": 2,
            "tables": ["lesions_{state}"],
            "definition": "The mean share of their contrast that these lesions keep. Large ones cover 0.04% "
            "of the frame or more.",
            "each": {
                "state": ["untouched", "degraded"],
                "size": ["small", "large"],
                "kind": ["microaneurysms", "haemorrhages", "hard_exudates", "soft_exudates"],
            },
        },
    },
}

LARGE = 4e-4  # of the frame: 26 pixels at 256 px
STATES = {"untouched": ["train_untouched", "test_untouched"], "degraded": ["train", "test"]}  # their parts


def evaluate(evaluation: Evaluation, settings: object) -> Scores:
    lesions = pd.DataFrame(
        measured(evaluation), columns=["state", "image", "patient", "kind", "large", "kept"]
    )
    lesions.to_csv(evaluation.output / "lesions.csv", index=False)
    classes = {}
    for state in STATES:
        classes[state] = every = lesions["state"] == state
        for kind in LESIONS:
            of_kind = every & (lesions["kind"] == kind)
            classes[f"{state}_small_{kind}"] = of_kind & ~lesions["large"]
            classes[f"{state}_large_{kind}"] = of_kind & lesions["large"]
    kept = lesions["kept"].to_numpy(float)
    values = {f"kept_{name}": (kept, members.to_numpy(bool)) for name, members in classes.items()}
    values |= {f"faded_{state}": (1.0 * (kept < FADED), classes[state].to_numpy(bool)) for state in STATES}

    def means(chosen: NDArray[np.bool_]) -> dict[str, float]:
        picked = {name: each[members & chosen] for name, (each, members) in values.items() if members.any()}
        return {name: each.mean() if len(each) else np.nan for name, each in picked.items()}

    counts = {
        f"{name}_count": members.sum() for name, (_, members) in values.items() if name.startswith("kept")
    }
    return [*pooled(lesions["patient"].tolist(), means), {"image": "all", "patient": "all"} | counts]


def measured(evaluation: Evaluation) -> Iterator[tuple[str, str, str, str, bool, float]]:
    for state, names in STATES.items():
        for name in filter(evaluation.parts.__contains__, names):
            part = evaluation.part(name)
            for index, (row, output) in enumerate(zip(part.rows, evaluation.outputs(name), strict=True)):
                labels, field = part["lesions"][index] > 127, part["mask"][index] == 255
                for each in contrast_kept(part["clean"][index], output, labels, field):
                    large = each.pixels >= LARGE * field.size
                    yield state, row["image"], row["patient"], each.kind, large, each.share
