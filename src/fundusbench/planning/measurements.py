"""Planning the metrics and tasks of each run, and the columns that they fill."""

from fundusbench.errors import BenchError
from fundusbench.planning import enhancing, external
from fundusbench.planning.config import External
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.images import manifest
from fundusbench.planning.models import fetch, segmenter
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MetricMeta, TaskMeta
from fundusbench.report.layout import DEGRADATIONS, PROBES, Column, Measure
from fundusbench.stages.requests import Evaluate, Score

RESERVED = {  # the other columns of the tables and of scores.csv
    *("method", "label", "supervision", "external", "preset", "data", "size", "samples", "seeds"),
    *("image", "patient", "seed", "part", "degradation", "failed", "remarks"),
}


def enhanced(plan: Plan, run: Run, test_set: TestSet) -> str:
    method = plan.methods[run.method]
    if isinstance(method, External):
        return external.collect(plan, method, run, test_set)
    return enhancing.enhance(plan, method, run, test_set)


def metrics_for(plan: Plan, test_set: TestSet) -> list[Plugin[MetricMeta]]:
    """A network would take longer over the many degradations than over all else."""
    return [each for each in plan.metrics if not (test_set.kind == DEGRADATIONS and each.meta.pretrained)]


def scores_folder(plan: Plan, test_set: TestSet) -> str:
    return "scores" if test_set is plan.data.main else f"scores.{test_set.name}"


def score(plan: Plan, run: Run, test_set: TestSet) -> list[str]:
    if not (metrics := metrics_for(plan, test_set)):
        return []
    parts = [name for name in test_set.parts if name != "train"]
    inputs = {
        "enhanced": enhanced(plan, run, test_set),
        "images": images_of(plan, test_set),
        "pretrained": [fetch(plan, metric.meta.pretrained) for metric in metrics if metric.meta.pretrained],
    }
    name, request = (
        f"{run.folder}/{scores_folder(plan, test_set)}",
        Score(metrics=[m.name for m in metrics], parts=parts),
    )
    files = " ".join(plan.own_files(metric, {}) for metric in metrics)
    return [plan.add("score", name, request, inputs, metrics, watched=files)]


def task_sets(plan: Plan, task: Plugin[TaskMeta]) -> list[TestSet]:
    data = plan.data
    return {"photographs": [data.main], "vessels": data.vessels, "probes": [data.probes]}[task.meta.images]


def evaluate(plan: Plan, run: Run, seeds: list[int]) -> list[str]:
    """`seeds` are for the networks that tasks train."""
    jobs, first = [], plan.data.vessels[0]
    for task in plan.tasks:
        settings = task.settings(plan.config.tasks.get(task.name, {}))
        for test_set in task_sets(plan, task):
            inputs = {"enhanced": enhanced(plan, run, test_set), "images": images_of(plan, test_set)}
            if test_set.kind != PROBES:
                inputs["manifest"] = manifest(plan, test_set.dataset)
            if test_set.kind == "vessels" and "train" not in test_set.parts:
                inputs["training_enhanced"] = enhanced(plan, run, first)
                inputs["training_images"] = images_of(plan, first)
                inputs["training_manifest"] = manifest(plan, first.dataset)
            if task.meta.judge:
                inputs["judge"] = segmenter(plan, "judge")
            chosen = seeds if task.meta.trains else seeds[:1]
            request = Evaluate(task=task.name, dataset=test_set.name, settings=settings, seeds=chosen)
            name = f"{run.folder}/tasks/{task.name}.{test_set.name}"
            jobs.append(
                plan.add("evaluate", name, request, inputs, [task], watched=plan.own_files(task, settings))
            )
    return jobs


def measure(column: Column, name: str, test_set: TestSet, source: str, field: str) -> Measure:
    shown = column.model_dump(include=set(Column.model_fields))
    return Measure(name=name, test_set=test_set.name, source=source, field=field, **shown)


def metric_measures(plan: Plan, test_set: TestSet) -> list[Measure]:
    source = scores_folder(plan, test_set)
    return [
        measure(each.meta, each.name, test_set, source, each.name) for each in metrics_for(plan, test_set)
    ]


def main_measures(plan: Plan) -> list[Measure]:
    found = metric_measures(plan, plan.data.main)
    for task in plan.tasks:
        for place, test_set in enumerate(task_sets(plan, task)):
            for name, column in task.meta.columns.items():
                made = measure(
                    column, name, test_set, f"tasks/{task.name}.{test_set.name}", column.share_of or name
                )
                made = made.model_copy(update={"trains": task.meta.trains})
                if place:  # a further vessel set gets a table of its own
                    made = made.model_copy(
                        update={"name": f"{name}_{test_set.name}", "tables": (test_set.name,)}
                    )
                found.append(made)
    names = [*RESERVED, *(each.name for each in found)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BenchError(f"eval/: the column name `{twice[0]}` is taken, so choose another")
    return found
