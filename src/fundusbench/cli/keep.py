"""`fundusbench keep`: declare an edit to the code harmless, so that its models are not trained again."""

from datetime import date

from fundusbench.cli.planned import jobs_named, reviewed
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.review import Review, listed
from fundusbench.runtime.models import Checkpoint, Model
from fundusbench.runtime.recipes import HarmlessEdit, Recipe, Wanted, same_code
from fundusbench.settings import Values
from fundusbench.stages.requests import Train

ALL = "all"


def keep(names: list[str], reason: str, overrides: Values) -> None:
    if not (reason := " ".join(reason.split()).rstrip(".")):
        raise BenchError("--reason is empty: say why the edit cannot change the weights")
    review = reviewed(load_config(overrides))
    waiting = [
        job
        for job in jobs_named(review, [] if ALL in names else names)
        if not review.store.find(review.wanted(job))
    ]
    candidates = {job: differing_in_code(review, job) for job in waiting}
    everything = [each for copies in candidates.values() for each in copies]
    before = {each.recipe.name: each.recipe.code for each in sorted(everything, key=last_used)}
    kept, refused, changed = [], {}, dict[str, None]()
    for job in waiting:
        wanted = review.wanted(job)
        # The declaration is about the latest edit, and must not revive a model from before an earlier one.
        if copies := [each for each in candidates[job] if had_code(each.recipe, before[each.recipe.name])]:
            require_same_network(review, job, copies)
            for copy in copies:
                declare(wanted, copy, reason)
            kept.append(job)
            changed.update(dict.fromkeys(wanted.edited(copies[0].recipe)))
        elif not review.stored(job) and (earlier := review.store.predecessor(review.results, job)):
            refused[job] = (
                " and ".join(wanted.differences(earlier)) or "it is damaged, or older than the edit"
            )
    if kept:
        where = f" to {', '.join(changed)}" if changed else ""
        print(f"Keeping {listed(kept)}. The tables will say that an edit{where} was declared harmless.")
    if refused:
        causes = "; ".join(f"{listed([job])}: {cause}" for job, cause in refused.items())
        raise BenchError(
            f"only an edit to code can be declared harmless, so these are trained again. {causes}"
        )
    if not kept:
        print("Nothing to declare: no model of these would be trained again for an edit to its code.")


def differing_in_code(review: Review, job: str) -> list[Model | Checkpoint]:
    wanted = review.wanted(job)
    copies = (
        each for each in review.copies() if isinstance(each, Checkpoint) or each.is_usable(review.checksums)
    )
    return [each for each in copies if not (wanted.differences(each.recipe) or wanted.accepts(each.recipe))]


def require_same_network(review: Review, job: str, copies: list[Model | Checkpoint]) -> None:
    """An edit that adds, renames or reshapes a tensor is never harmless."""
    if (planned := review.plan.jobs[job]).stage != "train":
        return
    from fundusbench.method import Trainable, build
    from fundusbench.training.checkpoint import read_state, require_fit

    request = Train.model_validate(planned.request)
    method = build(request.method, request.settings, int(str(copies[0].recipe.preparation["size"])))
    for path in copies[0].folder.glob("*.safetensors"):
        saved, needed = read_state(path)["weights"], method.state_dict()
        if isinstance(method, Trainable):  # `setup` may add what only training needs
            needed, saved = (
                method.weights(),
                {key: saved[key] for key in saved if key.partition(".")[0] not in method.training_only},
            )
        require_fit(saved, needed, path, f"methods/{request.method}.py")


def last_used(copy: Model | Checkpoint) -> float:
    return copy.folder.stat().st_mtime


def declare(wanted: Wanted, copy: Model | Checkpoint, reason: str) -> None:
    changed, today = wanted.edited(copy.recipe), str(date.today())
    copy.recipe.harmless_edits.append(
        HarmlessEdit(code=wanted.recipe.code, changed=changed, reason=reason, date=today)
    )
    copy.recipe.assumed.update(wanted.new_defaults(copy.recipe))
    copy.save_recipe()


def had_code(recipe: Recipe, code: dict[str, str]) -> bool:
    """A first phase may have fewer parts than its branches."""
    return any(
        same_code(each | code, code | each)
        for each in (recipe.code, *(edit.code for edit in recipe.harmless_edits))
    )
