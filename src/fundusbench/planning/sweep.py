"""Planning a sweep. Its candidates are trained, and are scored on the validation photographs alone."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from pydantic import JsonValue

from fundusbench.errors import BenchError
from fundusbench.planning.config import External
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.measurements import score, scores_folder
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review
from fundusbench.report.layout import BASELINE
from fundusbench.report.ranking import Candidate, Ranking
from fundusbench.settings import Values
from fundusbench.stages.requests import Selection

VALIDATION = "_validation"  # no description in data/ can have this name


def plan_sweep(plan: Plan) -> Review:
    if plan.tasks:
        raise BenchError(f"sweep.metrics: {plan.tasks[0].name} is a task, and a sweep takes only metrics")
    for name in plan.listed:
        for settings in candidates(plan, name):
            for run in plan.runs(name, {**common(plan, name), **settings}):
                score(plan, run, validation_set(plan))
    return Review(plan)


def validation_set(plan: Plan) -> TestSet:
    config = plan.config
    parts = {"test": Selection(part="validation", degradation=config.degradation)}
    return TestSet(VALIDATION, plan.data.main.label, "photographs", config.photographs, parts, config.size)


def candidates(plan: Plan, name: str) -> list[Values]:
    """Each of the listed ones, at each point of the grid."""
    if isinstance(plan.methods[name], External):
        raise BenchError(f"sweep.methods.{name}: an external method has no settings to vary")
    if not (own := plan.config.sweep.methods.get(name)):
        return [{}]
    points = [dict(zip(own.grid, values, strict=True)) for values in product(*own.grid.values())]
    return [{**candidate, **point} for candidate in own.candidates for point in points]


def common(plan: Plan, name: str) -> dict[str, JsonValue]:
    """What holds for all of a method's candidates while they are compared, such as a shorter training."""
    sweep = plan.config.sweep
    own = sweep.methods[name].settings if name in sweep.methods else {}
    return {**(sweep.settings if plan.is_trained(name) else {}), **own}


def rankings(review: Review) -> Iterator[Ranking]:
    """Of the candidates that have finished. One that diverges does not hide the others."""
    plan, source = review.plan, scores_folder(review.plan, validation_set(review.plan))

    def scores(name: str, settings: Values) -> list[Path]:
        jobs = [f"{run.folder}/{source}" for run in plan.runs(name, {**common(plan, name), **settings})]
        return [review.results / job for job in jobs] if all(map(review.holds, jobs)) else []

    for name in plan.config.sweeping:
        yield Ranking(
            method=name,
            metrics={metric.name: metric.meta for metric in plan.metrics},
            common=common(plan, name),
            candidates=[Candidate(each, scores(name, each)) for each in candidates(plan, name)],
            baseline=Candidate({}, scores(BASELINE, {})),
        )
