"""The plan, as Snakemake's rules see it."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fundusbench.errors import BenchError
from fundusbench.planning.config import Config, load_config
from fundusbench.planning.plan import SCRATCH, Plan
from fundusbench.planning.resources import Wildcards
from fundusbench.planning.review import Review
from fundusbench.planning.sweep import rankings
from fundusbench.planning.tables import plan_tables
from fundusbench.runtime.job import PLAN_VARIABLE, PlannedJob, SavedPlan
from fundusbench.runtime.models import read_model
from fundusbench.settings import Values
from fundusbench.util.files import fingerprint, replacing_shared

OUTDATED = (
    SCRATCH / "code-settings-or-data-changed"
)  # newer than any result; Snakemake gives it as its reason


class Snapshot(SavedPlan):
    """All that the Snakefile needs. On a compute node it reads this, and looks at no data set or plug-in."""

    config: Config
    environments: dict[str, str]  # the files of conda environments: ours, and those of external methods


@dataclass
class Session:
    plan: Snapshot
    review: Review | None = None  # only the Snakemake that the user started has one
    stale: set[str] = field(default_factory=set)  # results that are there, and do not hold
    printed: set[str] = field(default_factory=set)  # a sweep's rankings

    @classmethod
    def start(cls, overrides: Values, use_conda: bool) -> Self:
        config = load_config(overrides)
        say(
            f"running the preset `{config.preset}`. Choose demo, laptop or paper with "
            "`preset:` in config/config.yaml, `--config preset=NAME` or `fundusbench run --preset NAME`."
        )
        review = plan_tables(plan := Plan(config, use_conda))
        own = {
            name: each.conda for name, each in config.external.items() if each.conda and name in plan.methods
        }
        if own and not use_conda:
            raise BenchError(f"the method {min(own)} has its own conda environment: add --use-conda")
        for name, inventory in plan.data.inventories.items():
            if inventory.unused:  # on a cluster, the job that prepares it says so only in its log
                say(f"{plan.data.label(name)} has " + "\n  ".join(inventory.summary()))
        for notice in (*plan.notices, *review.notices()):
            say(notice)
        snapshot = Snapshot(
            results=config.results,
            jobs={name: settled(job, review) for name, job in plan.jobs.items()},
            compile=config.compile,
            config=config,
            environments={name: str(Path(file).resolve()) for name, file in own.items()}
            | {"fundusbench": str(plan.environment)},
        )
        present = (name for name in plan.jobs if (config.results / name).exists())
        session = cls(snapshot, review, {name for name in present if not review.holds(name)})
        session.save()
        review.checksums.save()
        OUTDATED.write_text(f"{time.time()}\n")  # Snakemake compares a small input's bytes, besides its date
        if config.sweeping and all(
            review.holds(job.name) for job in plan.jobs.values() if job.stage == "score"
        ):
            session.rank()  # Snakemake may have nothing to do, and would then not sign off
        return session

    @classmethod
    def resume(cls) -> Self:
        return cls(Snapshot.model_validate_json(Path(os.environ[PLAN_VARIABLE]).read_bytes()))

    def save(self) -> None:
        text = self.plan.model_dump_json()
        if not (path := SCRATCH / "plans" / f"{fingerprint(text)}.json").exists():
            with replacing_shared(path) as partial:
                partial.write_text(text, encoding="utf-8")
        os.environ[PLAN_VARIABLE] = str(path)

    def force(self) -> None:
        """Have every job that runs compute anew, other than a training."""
        self.plan.forced = True
        self.save()

    def paths(self, names: list[str]) -> list[str]:
        return [str(self.plan.results / name) for name in names]

    def outputs(self, stage: str, ending: str = "") -> list[str]:
        """What all the jobs of a stage make."""
        jobs = (job for job in self.plan.jobs.values() if job.stage == stage and job.name.endswith(ending))
        return self.paths([name for job in jobs for name in job.files or [job.name]])

    @property
    def exported_inputs(self) -> list[str]:
        return self.paths([name for name in self.plan.jobs if name.startswith("export/inputs/")])

    @property
    def external_runs(self) -> str:
        """A pattern for the runs of methods from elsewhere."""
        return rf"(?:{'|'.join(self.plan.config.external)})(?:\.seed\d+)?"

    def environment_of(self, run: str) -> str:
        return self.plan.environments.get(run.partition(".")[0], self.plan.environments["fundusbench"])

    def jobs(self, pattern: str) -> "Jobs":
        return Jobs(self, pattern)

    @property
    def swept(self) -> list[str]:
        return self.outputs("score") if self.plan.config.sweeping else []

    def rank(self) -> None:
        """Write and print a sweep's rankings."""
        if self.review:
            self.review.look_again()
            for ranking in rankings(self.review):
                ranking.write(path := self.plan.results / "sweeps" / f"{ranking.method}.csv")
                if (text := f"\n{ranking}\nSee {path}") not in self.printed:
                    self.printed.add(text)
                    print(text, flush=True)

    def sign_off(self) -> None:
        if self.plan.config.sweeping:
            return self.rank()
        for path in (self.plan.results / "tables", self.plan.results / "report.html"):
            if path.exists():
                print(f"See {path}", file=sys.stderr)


@dataclass(frozen=True)
class Jobs:
    """The jobs of one rule. Its methods serve as that rule's functions of the wildcards."""

    session: Session
    pattern: str  # their folders, under the results

    @property
    def folder(self) -> str:
        return f"{self.session.plan.results}/{self.pattern}"

    @property
    def log(self) -> str:
        return f"{self.session.plan.results}/logs/{self.pattern}.log"

    def planned(self, wildcards: Wildcards) -> PlannedJob:
        name, plan = self.pattern.format(**wildcards), self.session.plan
        if name not in plan.jobs:
            raise BenchError(f"{plan.results / name} is no part of this run: check `methods` and `seeds`")
        return plan.jobs[name]

    def input(self, role: str) -> Callable[[Wildcards], list[str]]:
        """For an input that depends on the method or the config, and that some jobs may not have."""
        return lambda wildcards: self.session.paths(self.planned(wildcards).inputs.get(role, []))

    def outdated(self, wildcards: Wildcards) -> list[str]:
        """An input that makes Snakemake rerun the job, if its result is there but no longer holds."""
        job = self.planned(wildcards)
        return [str(OUTDATED)] if job.name in self.session.stale else []

    def uses_gpu(self, wildcards: Wildcards) -> bool:
        """Snakemake asks again once the job's inputs are made. Copying a stored model needs no GPU."""
        job, review = self.planned(wildcards), self.session.review
        if job.model and review:
            review.look_again()
            return not review.is_trained(job.name)
        return "torch" in job.libraries or job.stage == "command"


def settled(job: PlannedJob, review: Review) -> PlannedJob:
    """A finished model needs no first phase, and the one that is in the run's folder stays there."""
    if not job.model:
        return job
    inputs, present = dict(job.inputs), read_model(review.results / job.name)
    if "first_phase" in inputs and not review.holds(inputs["first_phase"][0]) and review.is_trained(job.name):
        del inputs["first_phase"]
    model = job.model.model_copy(update={"in_place": present.record.weights if present else ""})
    return job.model_copy(update={"inputs": inputs, "model": model})


def say(text: str) -> None:
    print(f"fundusbench: {text}", file=sys.stderr)
