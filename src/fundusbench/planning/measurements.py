"""Planning the metrics and tasks of each run."""

from typing import Any

from fundusbench.errors import BenchError
from fundusbench.planning.config import External
from fundusbench.planning.external import collect
from fundusbench.planning.jobs import Planned
from fundusbench.planning.plan import Inputs, Plan, run_folder
from fundusbench.plugins.discovery import Plugin, TaskMeta
from fundusbench.report.layout import Measure

RESERVED = {
    "method",
    "label",
    "supervision",
    "external",
    "preset",
    "data",
    "size",
    "samples",
    "seeds",
    "image",
    "patient",
    "seed",
}


def measure(plan: Plan, name: str, overrides: dict[str, float]) -> dict[str, Inputs]:
    """For each of a method's runs: its job `enhanced`, and the jobs that score that."""
    config, method = plan.config, plan.methods[name]
    trained = bool(method.train) if isinstance(method, External) else method.meta.trained
    seeds: list[int | None] = [*config.seeds] if trained else [None]
    runs = {}
    for seed in seeds:
        if isinstance(method, External):
            enhanced = collect(plan, name, method, seed)
        else:
            enhanced = plan.enhance(method, overrides, seed)
        # A task's own network takes the seed of each run or, if there is only one run, several.
        task_seeds = [seed or 0] if len(seeds) > 1 else [*range(max(config.repeats, len(config.seeds)))]
        run = run_folder(name, overrides, seed)
        runs[run] = (
            {"enhanced": enhanced} | score(plan, run, enhanced) | evaluate(plan, run, enhanced, task_seeds)
        )
    return runs


def score(plan: Plan, run: str, enhanced: Planned) -> Inputs:
    if not plan.metrics:
        return {}
    dataset, trunks = plan.config.photographs, (metric.meta.pretrained for metric in plan.metrics)
    inputs = {"enhanced": enhanced, "data": plan.degrade(dataset)}
    inputs |= {trunk: plan.fetch(trunk) for trunk in trunks if trunk}
    settings = {"dataset": dataset, "metrics": [metric.name for metric in plan.metrics]}
    modules = tuple(metric.module for metric in plan.metrics)
    return {"scores": plan.add("score", f"{run}/scores", settings, inputs, plugins=modules)}


def task_sets(plan: Plan, task: Plugin[TaskMeta]) -> list[str]:
    sets = {"photographs": [plan.config.photographs], "vessels": plan.config.vessels, "probes": ["probes"]}
    return sets[task.meta.images]


def evaluate(plan: Plan, run: str, enhanced: Planned, seeds: list[int]) -> Inputs:
    jobs = {}
    for task in plan.tasks:
        for dataset in task_sets(plan, task):
            inputs = {"enhanced": enhanced, "data": plan.image_sets()[dataset]}
            if dataset in plan.datasets:
                inputs["manifest"] = plan.prepare(dataset)
            if task.meta.judge:
                inputs["judge"] = plan.segmenter("judge")
            settings = {
                "task": task.name,
                "dataset": dataset,
                "settings": task.settings(plan.config.tasks.get(task.name, {})),
                "seeds": seeds if task.meta.trains else seeds[:1],
            }
            name = f"{task.name}.{dataset}"
            jobs[name] = plan.add("evaluate", f"{run}/tasks/{name}", settings, inputs, plugins=(task.module,))
    return jobs


def measures(plan: Plan) -> list[Measure]:
    found = [
        Measure(
            name=metric.name,
            source="scores",
            field=metric.name,
            **metric.meta.model_dump(exclude={"pretrained"}),
        )
        for metric in plan.metrics
    ]
    for task in plan.tasks:
        for place, dataset in enumerate(task_sets(plan, task)):
            suffix = f"_{dataset}" if place else ""  # a further vessel set gets a table of its own
            for name, column in task.meta.columns.items():
                shown: dict[str, Any] = column.model_dump() | ({"tables": [dataset]} if place else {})
                source = f"{task.name}.{dataset}"
                found.append(
                    Measure(name=name + suffix, source=source, field=column.share_of or name, **shown)
                )
    names = [*RESERVED, *(measure.name for measure in found)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BenchError(f"eval/: the column name `{twice[0]}` is taken, so choose another")
    return found
