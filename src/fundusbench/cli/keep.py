"""`fundusbench keep`: declare an edit to the code harmless, so that its models are not trained again."""

from datetime import date

from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review, listed
from fundusbench.planning.tables import plan_tables
from fundusbench.runtime.models import Checkpoint, Model, read_model
from fundusbench.runtime.recipes import HarmlessEdit
from fundusbench.util.validation import unknown

ALL = "all"


def keep(names: list[str], reason: str, overrides: dict[str, str]) -> None:
    if not (reason := " ".join(reason.split()).rstrip(".")):
        raise BenchError("--reason is empty: say why the edit cannot change the weights")
    review = plan_tables(Plan(load_config(overrides)))
    kept, refused = [], {}
    for job in jobs_named(review, [] if ALL in names else names):
        if review.stored(job):
            continue
        if copies := latest_but_for_code(review, job):
            declare(review, job, copies, reason)
            kept.append(job)
        elif earlier := review.store.predecessor(review.results, job):
            refused[job] = " and ".join(review.wanted(job).differences(earlier)) or "its files are damaged"
    if kept:
        print(f"Keeping {listed(kept)}. The tables will say that an edit was declared harmless.")
    if refused:
        causes = "; ".join(f"{listed([job])}: {cause}" for job, cause in refused.items())
        raise BenchError(
            f"only an edit to code can be declared harmless, so these are trained again. {causes}"
        )
    if not kept:
        print("Nothing to declare: no model of these would be trained again for an edit to its code.")


def jobs_named(review: Review, names: list[str]) -> list[str]:
    """The trainings of these methods or segmenters or, with no names, all."""
    models = {job.name: job.model.recipe.name for job in review.plan.jobs.values() if job.model}
    for name in set(names) - set(models.values()):
        raise BenchError(unknown("trained method", name, set(models.values())))
    return [job for job, name in models.items() if name in names or not names]


def latest_but_for_code(review: Review, job: str) -> list[Model | Checkpoint]:
    """Every copy of the model that the job would have taken before the edit."""
    wanted, store = review.wanted(job), review.store
    in_place = read_model(review.results / job)
    finished = [each for each in (*store.models(), in_place) if each and each.is_usable(store.checksums)]
    begun = sorted(store.checkpoints(), key=lambda each: each.folder.stat().st_mtime)
    every: list[Model | Checkpoint] = [*begun, *finished]
    fitting = [each for each in every if not wanted.differences(each.recipe)]
    return [each for each in fitting if each.recipe.key == fitting[-1].recipe.key]


def declare(review: Review, job: str, copies: list[Model | Checkpoint], reason: str) -> None:
    wanted = review.wanted(job)
    changed = wanted.edited(copies[0].recipe)
    edit = HarmlessEdit(code=wanted.recipe.code, changed=changed, reason=reason, date=str(date.today()))
    for copy in copies:
        copy.recipe.harmless_edits.append(edit)
        copy.save_recipe()
