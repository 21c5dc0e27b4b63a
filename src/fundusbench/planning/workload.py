"""The test sets of a plan, and the jobs that measure a row's runs on them."""

from fundusbench.planning import external
from fundusbench.planning.config import External
from fundusbench.planning.datasets import CLINICAL, TestSet
from fundusbench.planning.measurements import enhanced, score
from fundusbench.planning.plan import AnyMethod, Plan
from fundusbench.planning.runs import Run
from fundusbench.planning.tasks import evaluate, tasks_of


def further_sets(plan: Plan) -> list[TestSet]:
    """Those that are scored for Table 1's rows, each in a table of its own."""
    data = plan.data
    return [*data.further, *([data.degradations] if data.degradations else [])] if plan.metrics else []


def test_sets(plan: Plan) -> list[TestSet]:
    sets = [
        plan.data.main,
        *plan.data.vessels,
        *(task.test_set for task in tasks_of(plan)),
        *further_sets(plan),
    ]
    return list({each.name: each for each in sets}.values())


def has_outputs(method: AnyMethod, test_set: TestSet) -> bool:
    """A real photograph has no clean original, to stand as the reference."""
    if isinstance(method, External):
        return external.can_have(method, test_set)
    return not (method.meta.supervision == "reference" and test_set.kind == "real")


def measure_runs(plan: Plan, runs: list[Run], further: list[TestSet]) -> list[str]:
    """Returns the test sets that they cannot have."""
    config, method = plan.config, plan.methods[runs[0].method]
    clinical = [each for each in test_sets(plan) if each.kind in CLINICAL]
    lacks = [each for each in further + clinical if not has_outputs(method, each)]
    for run in runs:
        for test_set in (plan.data.main, plan.data.vessels[0]):  # Fig. 2 shows both
            enhanced(plan, run, test_set)
        for test_set in (plan.data.main, *(each for each in further if each not in lacks)):
            score(plan, run, test_set)
        # A task's own network takes the seed of each run or, if there is only one run, several.
        seeds = [run.seed or 0] if len(runs) > 1 else [*range(max(config.repeats, len(config.seeds)))]
        for task in tasks_of(plan):
            if task.test_set not in lacks:
                evaluate(plan, run, task, seeds)
    return [each.name for each in lacks]
