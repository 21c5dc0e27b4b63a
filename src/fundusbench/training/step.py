"""One step of training, for every method and segmenter.

All that decides the weights is here, and an edit counts as a change to every model's code. Saving, resuming
and reporting are in `loop.py`.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Generic

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fundusbench.errors import BenchError
from fundusbench.method import BatchType, Learner, Progress, Update
from fundusbench.nn.compiling import compiled_step
from fundusbench.precision import uses_bfloat16
from fundusbench.settings import Compile
from fundusbench.util.files import derived_seed

MOST_UNREAD = 20  # reading a loss makes the CPU wait for the GPU, so it is not done at every step
WARM_UP = 0.75  # the average's decay at step k is at most 1 − k^−0.75, so it forgets the initial weights


@dataclass
class Record:
    """How far a training has come, and what it has seen on the way."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    pending: dict[str, list[float]] = field(default_factory=dict)  # values since the last row
    best: dict[str, Any] = field(default_factory=dict)  # step, validation scores and weights
    average: dict[str, Tensor] = field(default_factory=dict)  # of the parameters, if that is asked for


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]


def whole(batch: BatchType) -> list[tuple[float, BatchType]]:
    return [(1, batch)]


@dataclass
class Training(Generic[BatchType]):
    """All randomness follows from the seed and the step, so a checkpoint needs no generator's state."""

    name: str
    learner: Learner[BatchType]
    batches: Callable[[int], BatchType]  # by step
    steps: int
    seed: int
    rows: int = 20  # of the history, evenly spaced; `validate` runs at each
    validate: Callable[[], dict[str, float]] | None = None  # gives further columns of the history
    precision: str = "float32"  # of the forward passes
    compile: Compile = "none"
    select_by: str = "validation"  # the weights are kept where this column is highest
    pieces: Callable[[BatchType], list[tuple[float, BatchType]]] = whole  # each with its share of the batch
    max_gradient_norm: float | None = None
    weight_average: float | None = None  # the decay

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
        # A logged step may take further gradients for its notes, and compiled code gives only one.
        with compiled_step("none" if logged else self.compile):
            pieces = self.pieces(self.batches(progress.step))
            # Each piece of the batch waits at its `yield` until all have come so far.
            waiting = [(share, self.updates(piece, progress)) for share, piece in pieces]
            while losses := self.update(waiting):
                values |= losses
        record.step += 1
        if self.weight_average:
            self.update_average(min(self.weight_average, 1 - record.step**-WARM_UP))
        self.unread.append(values)
        if logged or len(self.unread) == MOST_UNREAD:
            self.read_losses()
        if logged:
            self.add_row({note: value.item() for note, value in progress.notes.items()})
        record.seconds += time.monotonic() - started

    def update(self, pieces: list[tuple[float, Iterator[Update]]]) -> dict[str, Tensor]:
        """Step the next optimiser, if there is one. Returns the terms, under their names in the history."""
        names: list[str | None] = []
        totals: dict[str, Tensor] = {}
        buffers = [(each, each._version, each.clone()) for each in self.learner.buffers() if pieces[1:]]
        for share, updates in pieces:
            for buffer, version, before in buffers:  # so that a spectral norm advances once, not once a piece
                if buffer._version != version:
                    buffer.copy_(before)
            name, terms = next(updates, (None, {}))
            names.append(name)
            if name != names[0]:
                raise BenchError("updates() treats the pieces of one batch differently: unset `micro_batch`")
            if name is None:
                continue
            optimizer, losses = self.optimizers[name], torch.stack(list(terms.values()))
            losses = losses if share == 1 else share * losses
            if len(names) == 1:
                optimizer.zero_grad()
            losses.sum().backward(inputs=parameters_of(optimizer))
            for term, loss in zip(terms, losses.detach(), strict=True):
                key = f"{name}/{term}"
                totals[key] = totals[key] + loss if key in totals else loss
        if totals:
            if self.max_gradient_norm:
                nn.utils.clip_grad_norm_(parameters_of(optimizer), self.max_gradient_norm)
            optimizer.step()
        return totals

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        average = self.record.average
        for name, weight in self.learner.named_parameters():
            if weight.requires_grad and name.partition(".")[0] not in self.learner.training_only:
                so_far = average[name].to(weight.device) if name in average else weight.clone()
                average[name] = so_far.lerp_(weight, 1 - decay)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Meanwhile, the learner has the averaged weights, if there are any."""
        live = {name: self.learner.get_parameter(name).detach() for name in self.record.average}
        kept = {name: weight.clone() for name, weight in live.items()}
        for name, weight in live.items():
            weight.copy_(self.record.average[name])
        try:
            yield
        finally:
            for name, weight in live.items():
                weight.copy_(kept[name])

    def read_losses(self) -> None:
        unread, self.unread = self.unread, []
        steps = enumerate(unread, self.record.step - len(unread) + 1)
        losses = {(step, term): loss.view(()) for step, values in steps for term, loss in values.items()}
        numbers = torch.stack(list(losses.values())).tolist() if losses else []  # one wait for them all
        for (step, term), number in zip(losses, numbers, strict=True):
            if not math.isfinite(number):
                raise BenchError(
                    f"the loss term {term} became {number} at step {step:,}. "
                    "Lower `learning_rate`, or that term's weight."
                )
            self.record.pending.setdefault(term, []).append(number)

    def updates(self, batch: BatchType, progress: Progress) -> Iterator[Update]:
        """The learner's code runs in `precision`. Backward passes and optimisers must not."""
        updates = self.learner.updates(batch, progress)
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
            with self.averaged():
                row |= (scores := self.validate())
                if not record.best or row[self.select_by] > record.best[self.select_by]:
                    record.best = {"step": record.step, **scores, "weights": deepcopy(self.learner.weights())}
        record.history.append(row)
        record.pending = {}
