"""The paper's downstream task: train a U-Net from scratch on enhanced images, and score it.

Scores pool the field-of-view pixels of all test images. A pooled score is no mean of images, so each
row holds a jackknife pseudo-value: their mean is the pooled score, and their spread gives its
standard error. The columns `*_alone` hold each image's own score.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from fundusbench.settings import SegmenterSettings
from fundusbench.training.vessels import predict, train_segmenter
from fundusbench.trial import Scores, Trial

META = {
    "images": "vessels",
    "trains": True,
    "columns": {
        "auc": {"label": "AUC", "better": "higher"},
        "pr": {"label": "PR", "better": "higher"},
        "f1": {"label": "F1", "better": "higher", "tables": ["table1", "table2"]},
        "sp": {"label": "SP", "better": "higher"},
        "f1_gap": {
            "label": "Share of F1 gap",
            "better": "neither",
            "digits": 2,
            "tables": ["vessels"],
            "share_of": "f1",
        },
    },
}

NAMES = ("auc", "pr", "f1", "sp")
# Pixels are counted in bins of equal log-odds, which moves no score by 1e-5. One edge is at 0.5.
EDGES = 1 / (1 + np.exp(-np.arange(-2048, 2049) / 128))


class Settings(SegmenterSettings):
    pass


def evaluate(trial: Trial, settings: Settings) -> Scores:
    job, test, device = trial.job, trial.part("test"), torch.device(trial.job.device)
    examples = list(zip(trial.outputs("train"), trial.part("train")["label"], strict=True))
    training = train_segmenter(job.name, examples, settings, trial.seed, device, trial.state)
    maps = np.stack(predict(training.learner.eval(), trial.outputs("test"), device))
    np.save(job.output / "vessels.npy", (maps > 0.5) & (test["mask"] > 127))  # for Fig. 2
    scores = pooled_scores(maps, test["label"] > 127, test["mask"] > 127)
    return [row | each for row, each in zip(test.rows, scores, strict=True)]


def pooled_scores(maps: NDArray[np.floating], labels: NDArray[np.bool_], masks: NDArray[np.bool_]) -> Scores:
    bins = np.searchsorted(EDGES, maps) + (len(EDGES) + 1) * labels
    counts = np.stack(
        [
            np.bincount(each[mask], minlength=2 * len(EDGES) + 2)
            for each, mask in zip(bins, masks, strict=True)
        ]
    )
    total = counts.sum(0)
    without = (
        np.array([binned_scores(total - own) for own in counts]) if len(counts) > 1 else np.zeros((1, 4))
    )
    pseudo = binned_scores(total) + (len(counts) - 1) * (without.mean(0) - without)
    columns = [*NAMES, *(f"{name}_alone" for name in NAMES)]
    return [
        dict(zip(columns, [*each, *binned_scores(own)], strict=True))
        for each, own in zip(pseudo, counts, strict=True)
    ]


def binned_scores(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """`counts` has the background's bins, then the vessels'."""
    truth, level = np.divmod(np.flatnonzero(counts), len(EDGES) + 1)
    weights = {"sample_weight": counts[counts > 0]}
    if truth.min() == truth.max():
        return np.full(len(NAMES), np.nan)
    (tn, fp), (fn, tp) = confusion_matrix(truth, level > len(EDGES) // 2, **weights)
    ranking = roc_auc_score(truth, level, **weights), average_precision_score(truth, level, **weights)
    return np.array([*ranking, 2 * tp / (2 * tp + fp + fn), tn / (tn + fp)])
