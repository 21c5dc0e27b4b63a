"""Planning the metrics of each run, and the columns that they fill."""

from fundusbench.planning import enhancing, external
from fundusbench.planning.config import External
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.models import fetch
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MetricMeta
from fundusbench.report.layout import DEGRADATIONS, Column, Measure
from fundusbench.stages.requests import Score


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


def measure(column: Column, name: str, test_set: TestSet, source: str, field: str) -> Measure:
    shown = column.model_dump(include=set(Column.model_fields))
    return Measure(name=name, test_set=test_set.name, source=source, field=field, **shown)


def metric_measures(plan: Plan, test_set: TestSet) -> list[Measure]:
    source = scores_folder(plan, test_set)
    return [
        measure(each.meta, each.name, test_set, source, each.name) for each in metrics_for(plan, test_set)
    ]
