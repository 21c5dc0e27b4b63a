"""Run one task or score of a whole set from `eval/` on one method's outputs, once for each seed."""

import importlib
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fundusbench.data.arrays import Part, parts_in
from fundusbench.data.compressed import Outputs
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.scoring.pooled import pooled
from fundusbench.settings import Strict
from fundusbench.stages.requests import Evaluate
from fundusbench.task import Cost, Evaluation, Scores
from fundusbench.util.files import write_rows


def run(job: Job, request: Evaluate) -> None:
    module = importlib.import_module(f"fundusbench.eval.{request.task}")
    settings = getattr(module, "Settings", Strict)(**request.settings)
    evaluate = partial(whole_set, request.task, module.score_set) if request.whole_set else module.evaluate
    rows = [
        row | {"seed": seed}
        for seed in request.seeds
        for row in evaluate(evaluation(job, request.dataset, seed), settings)
    ]
    columns = dict.fromkeys(["image", "patient", "seed", *(key for row in rows for key in row)])
    write_rows(job.output / "scores.csv", [key for key in columns if key not in ("quality", "grade")], rows)


def evaluation(job: Job, dataset: str, seed: int) -> Evaluation:
    inputs, record = job.inputs, provenance(job.inputs["enhanced"])
    parts = parts_in(inputs["images"])
    enhanced = dict.fromkeys(parts, inputs["enhanced"])
    manifests = dict.fromkeys(parts, inputs["manifest"]) if "manifest" in inputs else {}
    if "training_images" in inputs:
        parts["train"] = Part(inputs["training_images"] / "train")
        enhanced["train"] = inputs["training_enhanced"]
        manifests["train"] = inputs["training_manifest"]
    for role in {"reference", "witness"} & inputs.keys():
        parts |= parts_in(inputs[role])
    folders = [inputs[role] for role in ("features", "reference_features") if role in inputs]
    return Evaluation(
        name=job.name,
        dataset=dataset,
        parts=parts,
        enhanced=Outputs(enhanced),
        manifests=manifests,
        judge=inputs.get("judge"),
        cost=Cost(record.parameters, record.training_seconds, record.images_per_second),
        seed=seed,
        device=job.device,
        state=job.state / f"seed{seed}",
        output=job.output,
        features={file.stem: np.load(file) for folder in folders for file in folder.glob("*.npy")},
    )


def whole_set(name: str, score_set: Callable[..., float], evaluation: Evaluation, settings: Strict) -> Scores:
    """Patients are left out of both sets in turn, so the interval covers the choice of either."""
    poor, good = evaluation.features["poor"], evaluation.features["reference"]
    patients = [row["patient"] for part in ("poor", "reference") for row in evaluation.part(part).rows]

    def score(chosen: NDArray[np.bool_]) -> dict[str, float]:
        candidate, reference = poor[chosen[: len(poor)]], good[chosen[len(poor) :]]
        return {name: score_set(candidate, reference) if min(len(candidate), len(reference)) > 1 else np.nan}

    return pooled(patients, score)
