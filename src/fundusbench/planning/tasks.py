"""Planning the tasks and the scores of whole sets, with all that they share."""

from collections.abc import Iterator
from dataclasses import dataclass

from fundusbench.errors import BenchError
from fundusbench.planning.datasets import CLINICAL, TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.images import manifest
from fundusbench.planning.measurements import enhanced, measure, metric_measures
from fundusbench.planning.models import fetch, segmenter
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import SetScoreMeta, TaskMeta
from fundusbench.report.layout import PROBES, Measure
from fundusbench.stages.requests import Degrade, Evaluate, Features, Register

RESERVED = {  # the other columns of the tables and of scores.csv
    *("method", "label", "supervision", "external", "preset", "data", "size", "samples", "seeds"),
    *("image", "patient", "seed", "part", "degradation", "failed", "remarks"),
}


@dataclass(frozen=True)
class Task:
    """One plug-in, on one test set."""

    plugin: Plugin[TaskMeta | SetScoreMeta]
    meta: TaskMeta
    test_set: TestSet

    @property
    def source(self) -> str:
        """Its folder in each run."""
        return f"tasks/{self.plugin.name}.{self.test_set.name}"


def tasks_of(plan: Plan) -> Iterator[Task]:
    data = plan.data
    simulated = {"photographs": [data.main], "vessels": data.vessels, "probes": [data.probes]}
    for plugin in plan.tasks:
        meta = plugin.meta if isinstance(plugin.meta, TaskMeta) else plugin.meta.as_task(plugin.name)
        for test_set in plan.clinical if meta.images in CLINICAL else simulated[meta.images]:
            if meta.images not in CLINICAL or (
                test_set.kind == meta.images and {*meta.needs} <= test_set.offers
            ):
                yield Task(plugin, meta, test_set)


def evaluate(plan: Plan, run: Run, task: Task, seeds: list[int]) -> str:
    """`seeds` are for the networks that tasks train."""
    plugin, meta, test_set, first = task.plugin, task.meta, task.test_set, plan.data.vessels[0]
    inputs = {"enhanced": enhanced(plan, run, test_set), "images": images_of(plan, test_set)}
    if test_set.kind != PROBES:
        inputs["manifest"] = manifest(plan, test_set.dataset)
    if test_set.kind == "vessels" and "train" not in test_set.parts:
        inputs["training_enhanced"] = enhanced(plan, run, first)
        inputs["training_images"] = images_of(plan, first)
        inputs["training_manifest"] = manifest(plan, first.dataset)
    if meta.judge:
        inputs["judge"] = segmenter(plan, "judge")
    if meta.pretrained:
        inputs["pretrained"] = fetch(plan, meta.pretrained)
    if "views" in meta.needs:
        inputs["witness"] = witnesses(plan, test_set)
    if test_set.reference and {"reference", "grades"} & {*meta.needs}:
        inputs["reference"] = reference_images(plan, test_set)
    if meta.features:
        inputs["features"] = features(plan, task, run.folder, inputs["images"], inputs["enhanced"])
    if meta.features and "reference" in inputs:
        inputs["reference_features"] = features(plan, task, f"data/{test_set.name}", inputs["reference"])

    settings = plugin.settings(plan.config.tasks.get(plugin.name, {}))
    request = Evaluate(
        task=plugin.name,
        dataset=test_set.name,
        settings=settings,
        seeds=seeds if meta.trains else seeds[:1],
        whole_set=isinstance(plugin.meta, SetScoreMeta),
    )
    name = f"{run.folder}/{task.source}"
    return plan.add("evaluate", name, request, inputs, [plugin], watched=plan.own_files(plugin, settings))


def witnesses(plan: Plan, test_set: TestSet) -> str:
    inputs = {"manifest": manifest(plan, test_set.dataset), "images": images_of(plan, test_set)}
    return plan.add("register", f"data/{test_set.name}/registration", Register(size=test_set.size), inputs)


def reference_images(plan: Plan, test_set: TestSet) -> str:
    assert test_set.reference
    request = Degrade(size=test_set.size, parts={"reference": test_set.reference})
    inputs = {"manifest": manifest(plan, test_set.dataset)}
    return plan.add("degrade", f"data/{test_set.dataset}/reference/{test_set.size}px", request, inputs)


def features(plan: Plan, task: Task, owner: str, images: str, outputs: str | None = None) -> str:
    """Of a run's outputs, or else of the images as they are."""
    network, weights = str(task.meta.features), task.meta.pretrained
    inputs = {"images": images, "enhanced": outputs, "pretrained": fetch(plan, weights) if weights else None}
    name, function = (
        f"{owner}/features/{network}.{task.test_set.name}",
        f"fundusbench.eval._{network}.features",
    )
    return plan.add("features", name, Features(network=network), inputs, calls=[function])


def task_measures(plan: Plan, task: Task) -> Iterator[Measure]:
    test_set = task.test_set
    for key, declared in task.meta.columns.items():
        for name, column in declared.expanded(key):
            made = measure(column, name, test_set, task.source, column.share_of or name)
            changes: dict[str, object] = {"trains": task.meta.trains}
            if test_set.kind in CLINICAL:  # the sets of one kind share their tables
                changes |= {"name": f"{name}_{test_set.name}"}
            elif test_set in plan.data.vessels[1:]:  # a further vessel set gets a table of its own
                changes |= {"name": f"{name}_{test_set.name}", "tables": (test_set.name,)}
            yield made.model_copy(update=changes)


def clinical_measures(plan: Plan) -> Iterator[Measure]:
    """Set by set. A label names its set if the same column is there for another."""
    tasks = list(tasks_of(plan))
    for test_set in plan.clinical:
        for task in (task for task in tasks if task.test_set is test_set):
            several = sum(other.plugin is task.plugin for other in tasks) > 1
            for each in task_measures(plan, task):
                yield each.model_copy(update={"label": each.label + f" ({test_set.label})" * several})


def main_measures(plan: Plan) -> list[Measure]:
    """Every column of table1.csv."""
    simulated = (task for task in tasks_of(plan) if task.test_set.kind not in CLINICAL)
    found = metric_measures(plan, plan.data.main)
    found += [each for task in simulated for each in task_measures(plan, task)]
    found += clinical_measures(plan)
    names = [*RESERVED, *(each.name for each in found)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BenchError(f"eval/: the column name `{twice[0]}` is taken, so choose another")
    return found
