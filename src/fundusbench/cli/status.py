"""`fundusbench status`."""

from dataclasses import dataclass
from functools import cached_property

from tqdm import tqdm

from fundusbench.cli.planned import reviewed
from fundusbench.planning.config import load_config
from fundusbench.planning.review import Review
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.locks import is_locked
from fundusbench.runtime.progress import last_error, log_of, saved_progress
from fundusbench.settings import Values
from fundusbench.training.progress import SavedProgress
from fundusbench.util.text import aligned

SHARED = "(shared)"  # the data, segmenters and tables


@dataclass
class JobState:
    review: Review
    job: PlannedJob

    @cached_property
    def done(self) -> bool:
        """A finished model needs no first phase."""
        name, jobs = self.job.name, self.review.plan.jobs.values()
        branches = [each.name for each in jobs if name in each.inputs.get("first_phase", [])]
        return bool(self.review.holds(name) or (branches and all(map(self.review.holds, branches))))

    @cached_property
    def running(self) -> bool:
        return not self.done and is_locked(self.review.results / "checkpoints" / self.job.name)

    @cached_property
    def error(self) -> str:
        return "" if self.done or self.running else last_error(self.review.results, self.job.name)

    @cached_property
    def progress(self) -> SavedProgress | None:
        """Of the network that it is training."""
        name = self.job.name
        saved = saved_progress(self.review.results, name, self.review.wanted(name)) if self.job.model else []
        return max(saved, key=lambda each: each.step, default=None)

    @property
    def whole_seconds(self) -> float | None:
        """How long its training takes in all, with any first phase."""
        if record := self.review.holds(self.job.name):
            return record.training_seconds
        return self.progress.seconds + self.progress.seconds_left if self.progress else None


def status(overrides: Values, tables: bool) -> None:
    review = reviewed(load_config(overrides))
    states = {name: JobState(review, job) for name, job in review.plan.jobs.items() if is_needed(review, job)}
    runs: dict[str, list[JobState]] = {SHARED: []}
    for name, state in states.items():
        runs.setdefault(name.split("/")[1] if name.startswith("runs/") else SHARED, []).append(state)

    done = sum(state.done for state in states.values())
    print(f"Preset {review.plan.config.preset}: {done:,} of {len(states):,} jobs are done.\n")
    lines = [("Run", "State", "Jobs", "Training", "Time left")]
    for run, jobs in runs.items():
        count = f"{sum(each.done for each in jobs)}/{len(jobs)}"
        lines.append((run, state_of(jobs), count, training_of(jobs), time_left(states, run)))
    print(*aligned(lines), sep="\n")
    for name, state in states.items():
        if state.error:
            print(f"\n{name}: {state.error}\n  See {log_of(review.results, name)}")
    if tables:
        from fundusbench.cli.partial_tables import write_partial_tables

        print(f"\nThe tables of what has finished are in {write_partial_tables(review)}")


def is_needed(review: Review, job: PlannedJob) -> bool:
    """Images are exported only on request, or for a method that needs them."""
    return job.stage != "export" or any(job.name in each.earlier for each in review.plan.jobs.values())


def state_of(jobs: list[JobState]) -> str:
    if any(each.error for each in jobs):
        return "FAILED"
    if any(each.running for each in jobs):
        return "running"
    return "done" if all(each.done for each in jobs) else "waiting"


def training_of(jobs: list[JobState]) -> str:
    for each in jobs:
        if not each.done and (saved := each.progress):
            which = "" if each.job.name.endswith("/model") else f"{each.job.name.rpartition('/')[2]}: "
            return f"{which}step {saved.step:,} of {saved.stop:,} ({saved.step / saved.stop:.0%})"
    return ""


def time_left(states: dict[str, JobState], run: str) -> str:
    """Of its training: at its own pace or, before it has begun, at that of another seed."""
    model = states.get(f"runs/{run}/model")
    if not model or model.done:
        return ""
    if model.progress:
        return tqdm.format_interval(model.progress.seconds_left)
    first = next((states[name] for name in model.job.inputs.get("first_phase", [])), None)
    begun = first.progress if first else None
    other_seeds = f"runs/{run.rpartition('.')[0]}.seed"
    for name, other in states.items():
        if name.startswith(other_seeds) and name.endswith("/model") and other.whole_seconds:
            left = other.whole_seconds - (begun.seconds if begun else 0)
            return f"about {tqdm.format_interval(max(0, left))}"
    return f"over {tqdm.format_interval(begun.seconds_left)}" if begun and begun.seconds_left else ""
