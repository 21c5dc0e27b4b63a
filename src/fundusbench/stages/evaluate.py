"""Run one task from `eval/` on one method's outputs, once for each seed."""

import importlib

from fundusbench.data.arrays import Part, parts_in, read_outputs
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.settings import Strict
from fundusbench.stages.requests import Evaluate
from fundusbench.task import Cost, Evaluation
from fundusbench.util.files import write_rows


def run(job: Job, request: Evaluate) -> None:
    module = importlib.import_module(f"fundusbench.eval.{request.task}")
    settings = getattr(module, "Settings", Strict)(**request.settings)
    rows = [
        row | {"seed": seed}
        for seed in request.seeds
        for row in module.evaluate(evaluation(job, request.dataset, seed), settings)
    ]
    columns = dict.fromkeys(["image", "patient", "seed", *(key for row in rows for key in row)])
    write_rows(job.output / "scores.csv", [key for key in columns if key not in ("quality", "grade")], rows)


def evaluation(job: Job, dataset: str, seed: int) -> Evaluation:
    inputs, record = job.inputs, provenance(job.inputs["enhanced"])
    parts = parts_in(inputs["images"])
    enhanced = {name: read_outputs(inputs["enhanced"], name) for name in parts}
    manifests = dict.fromkeys(parts, inputs["manifest"]) if "manifest" in inputs else {}
    if "training_images" in inputs:
        parts["train"] = Part(inputs["training_images"] / "train")
        enhanced["train"] = read_outputs(inputs["training_enhanced"], "train")
        manifests["train"] = inputs["training_manifest"]
    return Evaluation(
        name=job.name,
        dataset=dataset,
        parts=parts,
        enhanced=enhanced,
        manifests=manifests,
        judge=inputs.get("judge"),
        cost=Cost(record.parameters, record.training_seconds, record.images_per_second),
        seed=seed,
        device=job.device,
        state=job.state / f"seed{seed}",
        output=job.output,
    )
