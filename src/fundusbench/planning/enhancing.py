"""Planning what the methods in `methods/` make of each test set."""

from fundusbench.planning.config import LARGEST
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.images import degraded_images, manifest, scaled
from fundusbench.planning.models import segmenter, train
from fundusbench.planning.plan import Plan
from fundusbench.planning.released import seen_patients
from fundusbench.planning.runs import Run
from fundusbench.plugins.demands import takes
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.report.layout import PROBES
from fundusbench.stages.requests import Enhance, Probe


def images_of(plan: Plan, test_set: TestSet, scale: int = 1) -> str:
    if test_set.kind != PROBES:
        return degraded_images(plan, test_set, scale)
    config, size = plan.config, scaled(test_set.size, scale)
    request = Probe(
        size=size,
        judged_size=config.size,
        count=config.probes,
        degradation=config.degradation,
        compressed=scale > 1,
    )
    inputs = {"manifest": manifest(plan, test_set.dataset), "judge": segmenter(plan, "judge")}
    return plan.add("probe", f"data/{PROBES}/{size}px", request, inputs)


def enhance(plan: Plan, method: Plugin[MethodMeta], run: Run, test_set: TestSet) -> str:
    if (name := f"{run.folder}/enhanced/{test_set.name}") in plan.jobs:
        return name
    settings = plan.method_settings(method, run.overrides)
    own_scale, released = int(str(settings.get("scale", 1))), method.meta.released
    side, is_reference = plan.config.size * own_scale, method.meta.supervision == "reference"
    scale = 1 if is_reference else min(own_scale, LARGEST // test_set.size)  # originals have only one size
    request = Enhance(
        method=method.name,
        settings=settings,
        side=side,
        size=test_set.size,
        source="clean" if is_reference else "low",
        padded=takes(method, settings, side).at_least(test_set.size * scale),
        released=released.weights if released else None,
        seen=seen_patients(plan, method, test_set),
        compressed=scale > 1,
    )
    model = (run.model or train(plan, method, run)) if method.meta.trained else None
    inputs = {"images": images_of(plan, test_set, scale), "model": model}
    return plan.add("enhance", name, request, inputs, [method], watched=plan.own_files(method, settings))
