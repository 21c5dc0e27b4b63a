"""Comparing a plan with what is on disk: which results still hold, and which models must be trained."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fundusbench.planning.format1 import Migration
from fundusbench.planning.plan import Plan
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.models import MODEL_FOLDERS, Checkpoint, Model, Store, read_model
from fundusbench.runtime.provenance import (
    Provenance,
    changed_sources,
    identities,
    read_provenance,
    result_files,
)
from fundusbench.runtime.recipes import Recipe, Wanted
from fundusbench.util.files import fingerprint


@dataclass
class Review:
    plan: Plan
    holding: dict[str, Provenance] = field(default_factory=dict)  # results that are known to hold
    outdated: dict[str, str] = field(default_factory=dict)  # the others, each with the cause
    set_aside: dict[Path, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.results, self.checksums = self.plan.config.results, self.plan.checksums
        self.store = Store(self.results, self.checksums)
        self.keep_models()
        self.record_new_defaults()

    def keep_models(self) -> None:
        """Copy every model that lies in a run's folder to the store, before Snakemake can delete it."""
        migration = Migration(self.plan, self.store)
        migration.run()
        self.carried = migration.carried
        for folder in sorted(
            folder for pattern in MODEL_FOLDERS for folder in self.results.glob(f"{pattern}/")
        ):
            model = read_model(folder)
            if model and model.is_usable(self.checksums):
                self.store.add(model)
            elif folder not in self.carried and (names := [*set(result_files(folder)) - {"history.csv"}]):
                checksum = fingerprint(sorted(self.checksums.of(folder / name) for name in names))
                if kept := self.store.set_aside(folder, checksum):
                    self.set_aside[folder] = kept

    def copies(self) -> list[Model | Checkpoint]:
        """Every model and checkpoint that a job of this plan could take."""
        in_place = (read_model(self.results / name) for name, job in self.plan.jobs.items() if job.model)
        return [*self.store.models(), *filter(None, in_place), *self.store.checkpoints()]

    def record_new_defaults(self) -> None:
        """Once, so that a later change of such a default does train the model again."""
        wanted = [job.model for job in self.plan.jobs.values() if job.model]
        for copy in self.copies():
            for each in wanted:
                if each.accepts(copy.recipe) and (defaults := each.new_defaults(copy.recipe)):
                    copy.recipe.assumed.update(defaults)
                    copy.save_recipe()

    def holds(self, name: str) -> Provenance | None:
        """The record of a job's result, if running the job again would change nothing."""
        if name not in self.holding and name not in self.outdated:
            job, record = self.plan.jobs[name], read_provenance(self.results / name)
            if cause := self.fault(job, record):
                self.outdated[name] = cause
            elif record:
                self.holding[name] = record
        return self.holding.get(name)

    def look_again(self) -> None:
        """Jobs have run since."""
        self.outdated.clear()

    def fault(self, job: PlannedJob, record: Provenance | None) -> str:
        folder = self.results / job.name
        # A model is judged by its recipe, and does not need the first phase that it once began from.
        earlier = [name for name in job.earlier if name not in job.inputs.get("first_phase", [])]
        if late := next((name for name in earlier if not self.holds(name)), None):
            return self.outdated[late]
        if not record:
            return f"{folder} is not there, or is of an earlier version"
        if damaged := record.damaged(folder, self.checksums):
            return f"{folder / damaged[0]} is missing or damaged"
        if job.model:
            fits = record.recipe and self.wanted(job.name).accepts(record.recipe)
            return "" if fits else f"{folder} is another model"
        if record.request != job.digest:
            what = "code" if record.code != job.code else "settings, list of files or libraries"
            return f"the {what} of {folder} changed"
        if changed := changed_sources(folder, self.checksums):
            return f"{changed[0]} changed" + (f", as did {len(changed) - 1:,} more" if changed[1:] else "")
        if record.inputs != {name: self.holding[name].checksum for name in earlier}:
            return f"{folder} was made from other inputs"
        return ""

    def wanted(self, name: str) -> Wanted:
        """A job's model, with the identities of those of its inputs that hold."""
        job = self.plan.jobs[name]
        assert job.model
        records = {role: record for role, (first, *_) in job.inputs.items() if (record := self.holds(first))}
        return job.model.given(identities(records))

    def stored(self, name: str) -> Recipe | None:
        """Of the finished or half-done model that the job will take, as far as is known yet."""
        wanted = self.wanted(name)
        found = self.store.find(wanted) or self.store.find_checkpoint(wanted)
        return found.recipe if found else None

    def is_trained(self, name: str) -> bool:
        """Whether it is certain that the job will only have to copy a model from the store."""
        wanted = self.wanted(name)
        return not wanted.unknown and self.store.find(wanted) is not None

    def notices(self) -> Iterator[str]:
        """Which models will be trained again, and why."""
        for folder, kept in self.set_aside.items():
            yield f"{folder} is damaged or of unknown origin. It is not used, and is kept as {kept}."
        certain, possible = defaultdict(list), defaultdict(list)
        for name, job in self.plan.jobs.items():
            if (
                not job.model
                or self.holds(name)
                or not (earlier := self.store.predecessor(self.results, name))
            ):
                continue
            if not self.stored(name):
                certain[" and ".join(self.wanted(name).reasons(earlier) or ["its files are damaged"])].append(
                    name
                )
            elif self.wanted(name).unknown:
                possible[self.outdated[name]].append(name)
        for reason, names in certain.items():
            yield f"Training again, because {reason}: {listed(names)}."
        for cause, names in possible.items():
            yield f"Kept, unless what they learn from turns out to differ now that {cause}: {listed(names)}."
        edited = (self.plan.jobs[name].model for why in certain if "its code" in why for name in certain[why])
        if names := [*dict.fromkeys(each.recipe.name for each in edited if each)]:
            command = f"fundusbench keep {' '.join(names)} --reason TEXT"
            yield f"If the edit cannot change weights, stop and run `{command}` with this run's options."
        if certain:
            yield f"The models that these replace stay in {self.store.folder}."


def listed(names: list[str]) -> str:
    return ", ".join(name.partition("/")[2].removesuffix("/model") for name in names)
