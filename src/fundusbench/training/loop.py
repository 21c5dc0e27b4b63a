"""The loop that trains every method and segmenter."""

import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Any, Generic

import torch
from torch import Tensor
from tqdm import tqdm

from fundusbench.errors import BenchError
from fundusbench.files import derived_seed, write_rows
from fundusbench.locks import locked
from fundusbench.method import BatchType, Learner, Progress, Update
from fundusbench.precision import uses_bfloat16
from fundusbench.training.checkpoint import read_state, write_state

REPORT_SECONDS = 30
MOST_UNREAD = 20  # reading a loss makes the CPU wait for the GPU, so it is not done at every step
# Checkpoints take about 1% of the time, and are from 10 seconds to 10 minutes apart.
WORK_PER_SAVE, SHORTEST_WAIT, LONGEST_WAIT = 100, 10, 600


@dataclass
class Record:
    """How far a training has come, and what it has seen on the way."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    pending: dict[str, list[float]] = field(default_factory=dict)  # values since the last row
    best: dict[str, Any] = field(default_factory=dict)  # step, validation score and weights


@dataclass
class Training(Generic[BatchType]):
    """All randomness follows from the seed and the step, so a checkpoint needs no generator's state."""

    name: str
    learner: Learner[BatchType]
    batches: Callable[[int], BatchType]  # by step
    steps: int
    seed: int
    rows: int = 20  # of the history, evenly spaced; `validate` runs at each
    validate: Callable[[], float] | None = None  # higher is better
    precision: str = "float32"  # of the forward passes

    def __post_init__(self) -> None:
        self.record = Record()
        self.unread: list[dict[str, Tensor]] = []  # the loss terms of the latest steps
        self.device = next(self.learner.parameters()).device
        self.bfloat16 = uses_bfloat16(self.precision, self.device)
        self.optimizers = self.learner.optimizers()
        for group in self.parameter_groups():
            group["initial_lr"] = group["lr"]

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers.values() for group in optimizer.param_groups]

    def run(self, folder: Path, stop: int | None = None, trunk: Path | None = None) -> None:
        """Train up to step `stop`, from the checkpoint in `folder`, or else from the checkpoint `trunk`."""
        stop = self.steps if stop is None else stop
        checkpoint = folder / "checkpoint.safetensors"
        with locked(folder), termination() as terminated:
            if checkpoint.exists():
                self.load(checkpoint)
                self.say(f"resuming at step {self.record.step:,} of {stop:,}")
            elif trunk:
                self.load(trunk)
                self.record.best = {}  # a branch is judged on its own part of the training
            save_at, report_at = time.monotonic() + SHORTEST_WAIT, time.monotonic() + REPORT_SECONDS
            start = replace(self.record)
            while self.record.step < stop:
                self.advance()
                now, stopping = time.monotonic(), terminated.is_set()
                if now > save_at or stopping or self.record.step == stop:
                    self.save(checkpoint)
                    self.write_history(folder / "history.csv")
                    wait = WORK_PER_SAVE * (time.monotonic() - now)
                    save_at = now + min(max(wait, SHORTEST_WAIT), LONGEST_WAIT)
                if stopping:
                    raise BenchError(f"stopped at step {self.record.step:,}; the same command resumes there")
                if now > report_at:
                    self.report(start, stop)
                    report_at = now + REPORT_SECONDS

    def advance(self) -> None:
        """One batch: every update that the learner asks for, and a row of history if one is due."""
        record, started = self.record, time.monotonic()
        logged = (record.step + 1) * self.rows // self.steps > record.step * self.rows // self.steps
        progress = Progress(record.step, record.step / self.steps, logged)
        for group in self.parameter_groups():
            group["lr"] = group["initial_lr"] * self.learner.schedule(progress.fraction)
        self.reseed(record.step)
        self.learner.train()

        values: dict[str, Tensor] = {}
        for name, terms in self.updates(progress):
            optimizer = self.optimizers[name]
            trained = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
            optimizer.zero_grad()
            torch.stack(list(terms.values())).sum().backward(inputs=trained)
            optimizer.step()
            values |= {f"{name}/{term}": value.detach() for term, value in terms.items()}
        record.step += 1
        self.unread.append(values)
        if logged or len(self.unread) == MOST_UNREAD:
            self.read_losses()
        if logged:
            self.add_row({note: value.item() for note, value in progress.notes.items()})
        record.seconds += time.monotonic() - started

    def read_losses(self) -> None:
        unread, self.unread = self.unread, []
        for step, values in enumerate(unread, self.record.step - len(unread) + 1):
            for term, value in values.items():
                if not math.isfinite(number := value.item()):
                    raise BenchError(
                        f"the loss term {term} became {number} at step {step:,}. "
                        "Lower `learning_rate`, or that term's weight."
                    )
                self.record.pending.setdefault(term, []).append(number)

    def updates(self, progress: Progress) -> Iterator[Update]:
        """The learner's code runs in `precision`. Backward passes and optimisers must not."""
        updates = self.learner.updates(self.batches(progress.step), progress)
        while True:
            with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
                update = next(updates, None)
            if update is None:
                return
            yield update

    def reseed(self, step: int) -> None:
        # Unlike torch.manual_seed, this queues no work for kinds of device that are not in use.
        seed = derived_seed(self.seed, "step", step)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)

    def add_row(self, notes: dict[str, float]) -> None:
        record = self.record
        means = {term: sum(values) / len(values) for term, values in record.pending.items()}
        row = {"step": record.step, **means, **notes}
        if self.validate:
            row["validation"] = score = self.validate()
            if not record.best or score > record.best["validation"]:
                weights = deepcopy(self.learner.weights())
                record.best = {"step": record.step, "validation": score, "weights": weights}
        record.history.append(row)
        record.pending = {}

    def save(self, path: Path) -> None:
        self.read_losses()  # so that a diverged training never replaces a good checkpoint
        optimizers = {name: optimizer.state_dict()["state"] for name, optimizer in self.optimizers.items()}
        write_state(
            path, {"weights": self.learner.state_dict(), "optimizers": optimizers, **vars(self.record)}
        )

    def load(self, path: Path) -> None:
        state = read_state(path)
        self.learner.load_state_dict(state["weights"])
        for name, optimizer in self.optimizers.items():
            moments = {int(index): values for index, values in state["optimizers"][name].items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        self.record = Record(**{key: state[key] for key in vars(self.record)})

    def write_history(self, path: Path) -> None:
        history = self.record.history
        write_rows(path, dict.fromkeys(key for row in history for key in row), history)

    def report(self, start: Record, stop: int) -> None:
        # Whole lines, because several jobs share a terminal and a cluster's logs are files.
        record = self.record
        pace = (record.seconds - start.seconds) / (record.step - start.step)
        left = tqdm.format_interval(pace * (stop - record.step))
        best = f", best validation {record.best['validation']:.4f}" if record.best else ""
        self.say(f"step {record.step:,} of {stop:,} ({record.step / stop:.0%}), {left} left{best}")

    def say(self, text: str) -> None:
        print(f"{self.name}: {text}", file=sys.stderr, flush=True)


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
