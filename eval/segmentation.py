"""The paper's downstream task: train a U-Net from scratch on enhanced images, and score it.

Scores pool the field-of-view pixels of all test images. A pooled score is no mean of images, so each
row holds a jackknife pseudo-value: their mean is the pooled score, and their spread gives its
standard error. The columns `*_alone` hold each image's own score.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.ranking import Counts, Ranking, auc, average_precision
from fundusbench.scoring.segmentation import has_failed
from fundusbench.settings import SegmenterSettings
from fundusbench.task import Evaluation, Scores
from fundusbench.training.vessels import predict, train_segmenter

META = {
    "images": "vessels",
    "trains": True,
    "columns": {
        "auc": {
            "label": "AUC",
            "better": "higher",
            "definition": "Area under the ROC curve of a U-Net that is trained and tested on the method's "
            "outputs, over the pooled pixels of the fields of view.",
        },
        "pr": {
            "label": "PR",
            "better": "higher",
            "definition": "Average precision of the downstream U-Net, over the pooled pixels.",
        },
        "f1": {
            "label": "F1",
            "better": "higher",
            "tables": ["table1", "table2"],
            "definition": "F1 of the downstream U-Net at a threshold of 0.5, over the pooled pixels.",
        },
        "sp": {
            "label": "SP",
            "better": "higher",
            "definition": "Specificity of the downstream U-Net at 0.5, over the pooled pixels.",
        },
        "f1_gap": {
            "label": "Share of F1 gap",
            "better": "neither",
            "digits": 2,
            "tables": ["vessels"],
            "share_of": "f1",
            "definition": "The share of the gap in F1, from no enhancement to the clean originals, that the "
            "method recovers.",
        },
    },
}

NAMES = ("auc", "pr", "f1", "sp")


class Settings(SegmenterSettings):
    pass


def evaluate(evaluation: Evaluation, settings: Settings) -> Scores:
    test, device = evaluation.part("test"), torch.device(evaluation.device)
    examples = list(zip(evaluation.outputs("train"), evaluation.part("train")["label"], strict=True))
    training = train_segmenter(evaluation.name, examples, settings, evaluation.seed, device, evaluation.state)
    maps = np.stack(predict(training.learner.eval(), evaluation.outputs("test"), device))
    labels, masks = test["label"] > 127, test["mask"] > 127
    np.save(evaluation.output / "vessels.npy", found := (maps > 0.5) & masks)  # for Fig. 2
    rows, failed = pooled_scores(maps, labels, masks), map(has_failed, found, labels & masks)
    return [row | each | {"failed": lost} for row, each, lost in zip(test.rows, rows, failed, strict=True)]


def pooled_scores(maps: NDArray[np.floating], labels: Mask, masks: Mask) -> Scores:
    images = [(each[mask], label[mask]) for each, label, mask in zip(maps, labels, masks, strict=True)]
    ranking = Ranking(level[vessel] for level, vessel in images)
    ranked = np.array([ranking.counts(*image) for image in images])
    confusion = np.array([np.bincount(2 * vessel + (level > 0.5), minlength=4) for level, vessel in images])

    every = ranked.sum(0), confusion.sum(0)
    without = np.nan_to_num(
        [scores(every[0] - a, every[1] - b) for a, b in zip(ranked, confusion, strict=True)]
    )
    pseudo = scores(*every) + (len(maps) - 1) * (without.mean(0) - without)
    alone = np.array([*map(scores, ranked, confusion)])
    columns = [*NAMES, *(f"{name}_alone" for name in NAMES)]
    return [dict(zip(columns, row, strict=True)) for row in np.hstack([pseudo, alone])]


def scores(ranked: Counts, confusion: Counts) -> NDArray[np.float64]:
    tn, fp, fn, tp = confusion
    if not (tn + fp and fn + tp):
        return np.full(len(NAMES), np.nan)
    return np.array([auc(ranked), average_precision(ranked), 2 * tp / (2 * tp + fp + fn), tn / (tn + fp)])
