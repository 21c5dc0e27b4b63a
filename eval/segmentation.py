"""The paper's downstream task: train a U-Net from scratch on enhanced images, and score it.

Scores pool the field-of-view pixels of all test images. A pooled score is no mean of images, so each
row holds a jackknife pseudo-value: their mean is the pooled score, and their spread gives its
standard error. The columns `*_alone` hold each image's own score.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from fundusbench.scoring.fidelity import Mask
from fundusbench.settings import SegmenterSettings
from fundusbench.task import Scores, Trial
from fundusbench.training.vessels import predict, train_segmenter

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


def pooled_scores(maps: NDArray[np.floating], labels: Mask, masks: Mask) -> Scores:
    order = maps[masks].argsort()  # once, so that each of scikit-learn's own sorts is quick
    likelihood, truth, image = maps[masks][order], labels[masks][order], masks.nonzero()[0][order]

    def scores(chosen: Mask) -> NDArray[np.float64]:
        vessel, level = truth[chosen], likelihood[chosen]
        if vessel.all() or not vessel.any():
            return np.full(len(NAMES), np.nan)
        tn, fp, fn, tp = np.bincount(2 * vessel + (level > 0.5), minlength=4)
        ranking = roc_auc_score(vessel, level), average_precision_score(vessel, level)
        return np.array([*ranking, 2 * tp / (2 * tp + fp + fn), tn / (tn + fp)])

    without = np.nan_to_num([scores(image != index) for index in range(len(maps))])
    pseudo = scores(image >= 0) + (len(maps) - 1) * (without.mean(0) - without)
    columns = [*NAMES, *(f"{name}_alone" for name in NAMES)]
    return [
        dict(zip(columns, [*each, *scores(image == index)], strict=True)) for index, each in enumerate(pseudo)
    ]
