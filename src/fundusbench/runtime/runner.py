"""Runs one planned job. Its result is built aside, and appears whole or not at all."""

import argparse
import os
import shutil
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.runtime.checksums import Checksums
from fundusbench.runtime.digests import code_of
from fundusbench.runtime.job import PLAN_VARIABLE, Job, PlannedJob, SavedPlan
from fundusbench.runtime.locks import locked
from fundusbench.runtime.models import Checkpoint, Model, Store, copy_model
from fundusbench.runtime.provenance import Provenance, changed_sources, identities, read_provenance
from fundusbench.runtime.recipes import Wanted, training_code
from fundusbench.runtime.stage import perform
from fundusbench.util.explain import explain
from fundusbench.util.files import fingerprint, replacing_folder

AGAIN = "Run the same command again."


@dataclass
class Runner:
    plan: SavedPlan
    planned: PlannedJob
    inputs: dict[str, list[Path]]
    threads: int = 1
    gpu: bool = False

    def __post_init__(self) -> None:
        self.output = self.plan.results / self.planned.name
        self.work = self.plan.results / "checkpoints" / self.planned.name  # no rule's output
        self.records = {path: self.read_input(path) for paths in self.inputs.values() for path in paths}
        self.checksums = {self.name_of(path): record.checksum for path, record in self.records.items()}
        single = {role: paths[0] for role, paths in self.inputs.items() if len(paths) == 1}
        self.identities = identities({role: self.records[path] for role, path in single.items()})
        self.job = Job(
            name=self.planned.name,
            output=self.work / "unfinished" / self.output.name,
            inputs=single,
            state=self.work / fingerprint(self.planned.digest, self.checksums),
            device="cuda" if self.gpu else "cpu",
            threads=self.threads,
            results=self.plan.results,
            code=self.planned.code,
            compile=self.plan.compile,
        )

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.plan.results))

    def read_input(self, folder: Path) -> Provenance:
        """A job of an earlier run may have outlived it, and put its own result here."""
        record, planned = read_provenance(folder), self.plan.jobs[self.name_of(folder)]
        if record and planned.model and record.recipe:
            fits = planned.model.accepts(record.recipe)
        else:
            fits = record is not None and record.request == planned.digest
        if not (record and fits):
            raise BenchError(f"{folder} was made from other code, settings or data. {AGAIN}")
        return record

    def run(self) -> None:
        with locked(self.work):
            shutil.rmtree(self.job.output.parent, ignore_errors=True)
            try:
                if self.planned.model:
                    self.provide_model(self.planned.model.given(self.identities))
                elif self.planned.files:
                    self.provide_files()
                else:
                    self.provide_result()
            finally:
                shutil.rmtree(self.job.output.parent, ignore_errors=True)

    def compute(self, job: Job) -> Provenance:
        if not is_code_as_planned(self.planned):
            raise BenchError(f"the code has changed since this run was planned. {AGAIN}")
        return perform(self.planned, job).model_copy(update={"inputs": self.checksums})

    def provide_result(self) -> None:
        """Snakemake reruns a job whenever an earlier one has run. Hard links keep its result at no cost."""
        kept, checksums = self.work / "latest", Checksums()
        record = None if self.plan.forced else read_provenance(kept)
        if (
            record
            and (record.request, record.inputs) == (self.planned.digest, self.checksums)
            and not record.damaged(kept, checksums)
            and not changed_sources(kept, checksums)
        ):
            self.say("code, settings and data are as before, so the result is too")
        else:
            self.compute(self.job).seal(self.job.output)
            shutil.rmtree(kept, ignore_errors=True)
            self.job.output.rename(kept)
            shutil.rmtree(self.job.state, ignore_errors=True)
        with replacing_folder(self.output) as partial:
            try:
                shutil.copytree(kept, partial, copy_function=os.link, dirs_exist_ok=True)
            except shutil.Error:  # some file systems have no hard links
                shutil.rmtree(partial)
                kept.rename(partial)

    def provide_files(self) -> None:
        """For a rule that names its files. Some may lie beside its folder."""
        beside = [name for name in self.planned.files if "/" not in name]
        self.compute(self.job).seal(self.job.output, beside)
        for name in beside:
            self.job.output.with_name(name).replace(self.output.with_name(name))
        with replacing_folder(self.output) as partial:
            self.job.output.replace(partial)

    def provide_model(self, wanted: Wanted) -> None:
        store = Store(self.plan.results, Checksums())
        with locked(store.folder / ".locks" / wanted.recipe.key):  # another preset may want it too
            if model := store.find(wanted):
                self.say(f"not trained again: it is {model.folder}")
            elif self.has_only_finished_branches(store):
                return self.leave_out_first_phase()
            else:
                model = self.train(wanted, store)
        with replacing_folder(self.output) as partial:
            copy_model(model.folder, partial)
            if model.record.damaged(partial, Checksums()):  # its history, which is not worth a training
                model.record.seal(partial)

    def train(self, wanted: Wanted, store: Store) -> Model:
        checkpoint = store.find_checkpoint(wanted)
        if not checkpoint:
            if earlier := store.predecessor(self.plan.results, self.planned.name):
                self.say(
                    f"training again, because {' and '.join(wanted.reasons(earlier) or ['it is damaged'])}"
                )
            checkpoint = Checkpoint(self.work / wanted.recipe.key, wanted.recipe)
            checkpoint.save_recipe()
        with locked(checkpoint.folder):
            record = self.compute(replace(self.job, state=checkpoint.folder))
        record.recipe = checkpoint.recipe
        record.seal(self.job.output)
        return store.add(Model(self.job.output, record, checkpoint.recipe))

    def has_only_finished_branches(self, store: Store) -> bool:
        branches = self.plan.branches(self.planned.name)
        return bool(branches) and all(store.find(each.given(self.identities)) for each in branches)

    def leave_out_first_phase(self) -> None:
        self.say("not needed: every model that branches from it is finished")
        planned, preset = self.planned, self.plan.results.name
        with replacing_folder(self.output) as partial:
            Provenance(name=planned.name, preset=preset, code="", settings={}, request=planned.digest).seal(
                partial
            )

    def say(self, text: str) -> None:
        print(f"{self.planned.name}: {text}", file=sys.stderr, flush=True)


def is_code_as_planned(planned: PlannedJob) -> bool:
    if wanted := planned.model:
        now = {part: training_code(part, roots).digest for part, roots in wanted.roots.items()}
        return now.items() <= wanted.recipe.code.items()
    return code_of(planned.roots).digest == planned.code


@dataclass(frozen=True)
class Arguments:
    output: Path
    inputs: dict[str, list[Path]]
    threads: int
    gpu: bool


def parse(words: list[str]) -> Arguments:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("stage")
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0)
    known, rest = parser.parse_known_args(words)
    inputs: dict[str, list[Path]] = {}
    for word in filter(None, rest):  # each input's name as an option, and then its folders
        if word.startswith("--"):
            folders = inputs[word.removeprefix("--")] = []
        else:
            folders.append(Path(word))
    return Arguments(known.output, inputs, known.threads, known.gpus > 0)


@cache
def saved_plan(path: Path) -> SavedPlan:
    return SavedPlan.model_validate_json(path.read_bytes())


def main(words: list[str]) -> None:
    arguments = parse(words)
    try:
        plan = saved_plan(Path(os.environ[PLAN_VARIABLE]))
        Runner(plan, plan.job_of(arguments.output), arguments.inputs, arguments.threads, arguments.gpu).run()
    except Exception as error:
        sys.exit(f"Error in {arguments.output}: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit(f"{arguments.output} was interrupted.")
