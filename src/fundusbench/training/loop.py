"""The loop that trains every method and segmenter: it steps, saves, resumes and reports."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

from tqdm import tqdm

from fundusbench.errors import BenchError
from fundusbench.training.checkpoint import read_state, require_fit, write_state
from fundusbench.training.progress import RESUMES, SavedProgress
from fundusbench.training.step import Record, Training
from fundusbench.util.files import write_rows

CHECKPOINT = "checkpoint.safetensors"
REPORT_SECONDS = 30
# Checkpoints take about 1% of the time, and are from 10 seconds to 10 minutes apart.
WORK_PER_SAVE, SHORTEST_WAIT, LONGEST_WAIT = 100, 10, 600


def run(
    training: Training,
    folder: Path,
    stop: int | None = None,
    first_phase: Path | None = None,
    on_row: Callable[[Training], None] | None = None,
) -> None:
    """Train up to step `stop`, from the checkpoint in `folder`, or else from the checkpoint `first_phase`."""
    stop = training.steps if stop is None else stop
    checkpoint = folder / CHECKPOINT
    with termination() as terminated:
        if checkpoint.exists():
            load(training, checkpoint)
            say(training, f"resuming at step {training.record.step:,} of {stop:,}")
        elif first_phase:
            load(training, first_phase)
            training.record.best = {}  # a branch is judged on its own part of the training
        save_at, report_at = time.monotonic() + SHORTEST_WAIT, time.monotonic() + REPORT_SECONDS
        record, start = training.record, replace(training.record)
        while record.step < stop:
            training.advance()
            if on_row and record.history and record.history[-1]["step"] == record.step:
                on_row(training)
            now, stopping = time.monotonic(), terminated.is_set()
            if now > save_at or stopping or record.step == stop:
                save(training, checkpoint)
                write_history(training, folder / "history.csv")
                progress(record, start, stop).save(folder)
                wait = WORK_PER_SAVE * (time.monotonic() - now)
                save_at = now + min(max(wait, SHORTEST_WAIT), LONGEST_WAIT)
            if stopping:
                raise BenchError(f"stopped at step {record.step:,}; {RESUMES}")
            if now > report_at:
                report(training, start, stop)
                report_at = now + REPORT_SECONDS


def save(training: Training, path: Path) -> None:
    training.read_losses()  # so that a diverged training never replaces a good checkpoint
    optimizers = {name: optimizer.state_dict()["state"] for name, optimizer in training.optimizers.items()}
    state = {"weights": training.learner.state_dict(), "optimizers": optimizers}
    write_state(path, state | vars(training.record))


def load(training: Training, path: Path) -> None:
    state = read_state(path)
    require_fit(state["weights"], training.learner.state_dict(), path, "the network")
    training.learner.load_state_dict(state["weights"])
    for name, optimizer in training.optimizers.items():
        moments = {int(index): values for index, values in state["optimizers"][name].items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    training.record = Record(**{key: state[key] for key in vars(training.record) if key in state})


def write_history(training: Training, path: Path) -> None:
    history = training.record.history
    write_rows(path, dict.fromkeys(key for row in history for key in row), history)


def progress(record: Record, start: Record, stop: int) -> SavedProgress:
    pace = (record.seconds - start.seconds) / (record.step - start.step)
    left = pace * (stop - record.step)
    return SavedProgress(step=record.step, stop=stop, seconds=record.seconds, seconds_left=left)


def report(training: Training, start: Record, stop: int) -> None:
    # Whole lines, because several jobs share a terminal and a cluster's logs are files.
    record = training.record
    left = tqdm.format_interval(progress(record, start, stop).seconds_left)
    best = f", best validation {record.best['validation']:.4f}" if record.best else ""
    say(training, f"step {record.step:,} of {stop:,} ({record.step / stop:.0%}), {left} left{best}")


def say(training: Training, text: str) -> None:
    print(f"{training.name}: {text}", file=sys.stderr, flush=True)


@contextmanager
def termination() -> Iterator[Event]:
    """Put off SIGTERM and Ctrl-C until the step has ended and has been saved."""
    asked = Event()
    earlier = {each: signal.signal(each, lambda *_: asked.set()) for each in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield asked
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)
