"""Planning the jobs that make image sets. Each function returns the name of its job."""

from fundusbench.errors import BenchError
from fundusbench.planning.config import LARGEST
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.plan import Plan
from fundusbench.stages.requests import Degrade, Prepare, Selection
from fundusbench.util.files import fingerprint


def manifest(plan: Plan, dataset: str) -> str:
    config, description, name = plan.config, plan.data.descriptions[dataset], f"data/{dataset}/manifest"
    if name in plan.jobs:  # listing the files takes a while
        return name
    inputs, listing = {}, ""
    if config.synthetic and plan.data.is_synthetic(dataset):
        inputs["drawn"] = plan.add("synthesise", "data/synthetic", config.synthetic, {})
        description = description.model_copy(
            update={"folder": str(config.results / inputs["drawn"] / dataset)}
        )
    else:
        inventory = plan.data.inventory(dataset)
        listing = fingerprint([[*vars(each).values()] for each in (*inventory.entries, *inventory.unused)])
    description = description.model_copy(update={"label": "", "help": ""})
    if dataset == config.photographs:
        request = Prepare(description=description, split=config.split, barred=plan.data.barred())
    else:
        request = Prepare(description=description)
        inputs["trained_on"] = manifest(plan, config.photographs)
        if dataset != config.vessels[0] and description.kind == "vessels":
            inputs["first_vessels"] = manifest(plan, config.vessels[0])
    return plan.add("prepare", name, request, inputs, watched=listing)


def scaled(size: int, scale: int) -> int:
    if size * scale > LARGEST:
        raise BenchError(
            f"`size` × `scale` is {size * scale}, and images are degraded at 512 px: lower either"
        )
    return size * scale


def training_images(plan: Plan, scale: int = 1) -> str:
    """The parts `inputs`, `targets` and `validation`. No test photograph is among them."""
    config, size = plan.config, scaled(plan.config.size, scale)
    parts = {
        name: Selection(part=name, degradation=None if name == "targets" else config.degradation)
        for name in ("inputs", "targets", "validation")
    }
    inputs = {"manifest": manifest(plan, config.photographs)}
    return plan.add(
        "degrade", f"data/{config.photographs}/training/{size}px", Degrade(size=size, parts=parts), inputs
    )


def poor_training_images(plan: Plan, scale: int = 1) -> str:
    """The part `poor_training`: real poor photographs of training patients."""
    dataset, size = plan.config.photographs, scaled(plan.config.size, scale)
    inputs = {"manifest": manifest(plan, dataset)}
    parts = {"poor_training": Selection(part="poor_training", degradation=None, real="poor")}
    return plan.add(
        "degrade", f"data/{dataset}/poor_training/{size}px", Degrade(size=size, parts=parts), inputs
    )


def degraded_images(plan: Plan, test_set: TestSet, scale: int = 1) -> str:
    request = Degrade(size=scaled(test_set.size, scale), parts=test_set.parts, compressed=scale > 1)
    inputs = {"manifest": manifest(plan, test_set.dataset)}
    return plan.add("degrade", f"data/{test_set.name}/{request.size}px", request, inputs)
