"""The run that a command such as `status`, `keep` or `pack` is about."""

from fundusbench.errors import BenchError
from fundusbench.planning.config import Config
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review
from fundusbench.planning.tables import plan_tables
from fundusbench.planning.versions import pinned
from fundusbench.plugins import discovery
from fundusbench.util.validation import unknown


def reviewed(config: Config) -> Review:
    """Scores follow their libraries' versions, which are conda's if the run has --use-conda."""
    plain = plan_tables(plan := Plan(config))
    pins, used = pinned(plan.environment), (job.libraries.items() for job in plan.jobs.values())
    if all(pins.get(name, version) == version for libraries in used for name, version in libraries):
        return plain
    under_conda = plan_tables(Plan(config, use_conda=True))
    return max(plain, under_conda, key=lambda each: sum(bool(each.holds(name)) for name in plan.jobs))


def jobs_named(review: Review, names: list[str]) -> list[str]:
    """The trainings of these methods or segmenters or, with no names, all."""
    models = {job.name: job.model.recipe.name for job in review.plan.jobs.values() if job.model}
    for name in set(names) - set(models.values()):
        if name in discovery.found("methods") and name not in review.plan.methods:
            raise BenchError(f"{name} is not among this config's `methods`: add it there, or give --methods")
        raise BenchError(unknown("trained method", name, set(models.values())))
    return [job for job, name in models.items() if name in names or not names]
