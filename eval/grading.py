"""Grading diabetic retinopathy, by ridge regression on the standardised features of a frozen DINOv2."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat
from sklearn.linear_model import Ridge
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fundusbench.scoring.pooled import pooled
from fundusbench.settings import Strict
from fundusbench.task import Evaluation, Scores

META = {
    "images": "real",
    "needs": ["grades"],
    "features": "dinov2",
    "pretrained": "dinov2_small",
    "columns": {
        "kappa_fixed_good": {
            "label": "κ: fixed, good",
            "better": "higher",
            "digits": 2,
            "tables": ["grading"],
            "definition": "Quadratic kappa of a grader that learnt from unenhanced good photographs, on "
            "enhanced good ones. It shows harm.",
        },
        "auc_fixed_good": {
            "label": "AUC: fixed, good",
            "better": "higher",
            "digits": 3,
            "tables": ["grading"],
            "definition": "Its AUC for retinopathy of grade 2 or more.",
        },
        "kappa_fixed_poor": {
            "label": "κ: fixed, poor",
            "better": "higher",
            "digits": 2,
            "tables": ["grading"],
            "definition": "Quadratic kappa of the same grader, on enhanced poor photographs. It asks "
            "whether a deployed system is helped.",
        },
        "auc_fixed_poor": {
            "label": "AUC: fixed, poor",
            "better": "higher",
            "digits": 3,
            "tables": ["grading"],
            "definition": "Its AUC for retinopathy of grade 2 or more.",
        },
        "kappa_retrained": {
            "label": "κ: retrained, poor",
            "better": "higher",
            "digits": 2,
            "tables": ["grading"],
            "definition": "Quadratic kappa of a grader that learnt from the method's outputs, on enhanced "
            "poor photographs. It asks whether information was lost.",
        },
        "auc_retrained": {
            "label": "AUC: retrained, poor",
            "better": "higher",
            "digits": 3,
            "tables": ["grading"],
            "definition": "Its AUC for retinopathy of grade 2 or more.",
        },
    },
}

Floats = NDArray[np.floating]
Grades = NDArray[np.int64]
GRADERS = {  # the part that each learns from, and the one that it is tested on
    "fixed_good": ("reference", "good"),
    "fixed_poor": ("reference", "poor"),
    "retrained": ("train", "poor"),
}


class Settings(Strict):
    ridge: PositiveFloat = 1000  # the penalty
    referable: int = 2  # the lowest grade that the AUC counts as disease


def evaluate(evaluation: Evaluation, settings: Settings) -> Scores:
    rows: Scores = []
    for name, (learnt, tested) in GRADERS.items():
        if {learnt, tested} <= evaluation.features.keys():
            examples, taught, _ = graded(evaluation, learnt)
            features, grades, patients = graded(evaluation, tested)
            grader = make_pipeline(StandardScaler(), Ridge(settings.ridge)).fit(examples, taught)
            estimates = grader.predict(features)
            given = np.rint(estimates).clip(taught.min(), taught.max()).astype(int)
            rows += pooled(patients, partial(agreement, name, grades, given, estimates, settings.referable))
            rows.append({"image": name, "patient": name, f"kappa_{name}_count": len(grades)})
    return rows


def graded(evaluation: Evaluation, part: str) -> tuple[Floats, Grades, list[str]]:
    """The features, grades and patients of those photographs that have a grade."""
    rows = evaluation.part(part).rows
    known = [index for index, row in enumerate(rows) if row["grade"]]
    features = evaluation.features[part].reshape(len(rows), -1)[known]
    return (
        features,
        np.array([int(rows[each]["grade"]) for each in known]),
        [rows[each]["patient"] for each in known],
    )


def agreement(
    name: str, grades: Grades, given: Grades, estimates: Floats, referable: int, chosen: NDArray[np.bool_]
) -> dict[str, float]:
    """`given` are the grader's whole grades, and `estimates` its continuous ones."""
    scale = np.arange(min(grades.min(), given.min()), max(grades.max(), given.max()) + 1)
    truth, kappa, auc = grades[chosen], np.nan, np.nan
    if len(set(truth)) > 1:
        kappa = cohen_kappa_score(truth, given[chosen], labels=scale, weights="quadratic")
    if len(set(truth >= referable)) > 1:
        auc = roc_auc_score(truth >= referable, estimates[chosen])
    return {f"kappa_{name}": kappa, f"auc_{name}": auc}
