"""`fundusbench clean`: the only thing that deletes a finished model."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import typer
from tqdm import tqdm

from fundusbench.cli.planned import jobs_named, reviewed
from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.review import Review
from fundusbench.runtime.locks import is_locked
from fundusbench.runtime.models import MODEL_FOLDERS, Model, read_model
from fundusbench.runtime.provenance import PROVENANCE, read_provenance
from fundusbench.runtime.recipes import Recipe
from fundusbench.settings import Values


@dataclass(frozen=True)
class Item:
    folder: Path
    what: str


def clean(names: list[str], yes: bool, overrides: Values) -> None:
    review = reviewed(load_config(overrides))
    found = models_of(review, jobs_named(review, names)) if names else unused(review)
    items = {item.folder: item for item in found if item.folder.exists()}
    if not items:
        print("There is nothing to free.")
        return
    sizes = {folder: freed_bytes(folder) for folder in items}
    for folder, item in items.items():
        print(f"{tqdm.format_sizeof(sizes[folder], 'B'):>8}  {folder}: {item.what}")
    total = tqdm.format_sizeof(sum(sizes.values()), "B")
    if not (yes or typer.confirm(f"Delete these {len(items):,} folders for good, to free {total}?")):
        print("Nothing was deleted.")
        return
    if busy := next((folder for folder in items if is_locked(folder)), None):
        raise BenchError(f"a job is at work in {busy}, so nothing was deleted")
    for folder in items:
        shutil.rmtree(folder)
    print(f"Freed {total}.")


def unused(review: Review) -> Iterator[Item]:
    """What no preset's runs hold, and this config does not ask for."""
    store, results = review.store, review.results
    wanted = [review.wanted(job) for job in jobs_named(review, [])]
    held = {model.record.weights for model in in_place(review)}
    used = {model.folder for each in wanted if (model := store.find(each))}
    for model in store.models():
        undecided = any(each.unknown and each.accepts(model.recipe) for each in wanted)
        # Only a preset's own config can tell whether it still asks for a model.
        ours = model.record.preset == results.name
        if ours and model.record.weights not in held and model.folder not in used and not undecided:
            yield Item(model.folder, f"{described(model)} that no run uses{unlike(review, model)}")
    for folder in sorted(store.folder.glob("unknown-*")):
        yield Item(folder, "weights of unknown origin")

    finished = {model.recipe.key for model in store.models() if model.is_usable(store.checksums)}
    for checkpoint in store.checkpoints():
        if checkpoint.folder.is_relative_to(results) and not is_locked(checkpoint.folder):
            if checkpoint.recipe.key in finished:
                yield Item(checkpoint.folder, "the checkpoint of a training that has finished")
            elif not any(each.accepts(checkpoint.recipe) for each in wanted):
                yield Item(checkpoint.folder, "an UNFINISHED training that this config does not ask for")
    spare = [record.parent for record in sorted(results.glob(f"checkpoints/runs/**/latest/{PROVENANCE}"))]
    spare += [folder for folder in review.carried if folder.name in ("trunk", "command_model")]
    for folder in spare:
        if not read_provenance(folder):
            yield Item(folder, "a spare copy that version 0.1 kept")


def models_of(review: Review, jobs: list[str]) -> Iterator[Item]:
    """Every copy, so that these jobs train afresh."""
    wanted = [(review.wanted(job), review.store.predecessor(review.results, job)) for job in jobs]

    def is_meant(recipe: Recipe) -> bool:
        # Until the data are prepared, a model of other photographs would fit too.
        return any(
            each.accepts(recipe) and (not each.unknown or (last and last.key == recipe.key))
            for each, last in wanted
        )

    for model in (*review.store.models(), *in_place(review)):
        if is_meant(model.recipe):
            yield Item(model.folder, described(model))
    for checkpoint in review.store.checkpoints():
        if is_meant(checkpoint.recipe):
            yield Item(checkpoint.folder, "a checkpoint")
    for folder, model in review.carried.items():
        if is_meant(model.recipe):
            yield Item(folder, "a copy that version 0.1 kept")


def in_place(review: Review) -> Iterator[Model]:
    """The models in the folders of every preset's runs."""
    for pattern in MODEL_FOLDERS:
        yield from filter(None, map(read_model, sorted(review.results.parent.glob(f"*/{pattern}"))))


def described(model: Model) -> str:
    record = model.record
    minutes = (record.training_seconds or record.seconds) / 60
    length = f"{minutes / 60:.1f} hours" if minutes >= 60 else f"{minutes:.1f} minutes"
    return f"a FINISHED MODEL ({record.preset}, {record.finished[:10]}, trained for {length})"


def unlike(review: Review, model: Model) -> str:
    job = review.plan.jobs.get(model.record.name)
    reasons = review.wanted(job.name).reasons(model.recipe) if job and job.model else []
    return (
        f", since {' and '.join(reasons)}" if reasons and model.record.preset == review.results.name else ""
    )


def freed_bytes(folder: Path) -> int:
    """A file with a hard link elsewhere frees nothing."""
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    links = Counter(each.st_ino for each in files)
    return sum({each.st_ino: each.st_size for each in files if links[each.st_ino] == each.st_nlink}.values())
