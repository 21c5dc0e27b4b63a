"""What a sample costs TPOT and OTRE-GAN in `laptop`, over a whole training.

Each trains on a twelfth of the inputs for a twelfth of the time. So both of TPOT's phases, validation and
the inputs that come again have the shares that they have in a real run.
"""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import Work, alternate, heading, row
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.plugins.discovery import read_method
from fundusbench.settings import Values
from fundusbench.training.batches import Batches
from fundusbench.training.methods import method_training

SHORTER, ROUNDS = 12, 10
DATA, SEGMENTER = "data/eyeq/training/128px", "segmenters/segmenter"  # in the results


def shortened(name: str) -> dict[str, Any]:
    settings: dict[str, Any] = Plan(load_config({"preset": "laptop", "methods": name})).method_settings(
        read_method(name), {}
    )
    steps = settings["samples"] // settings["batch_size"] // SHORTER
    validations = settings["validations"] // SHORTER
    return settings | {"samples": steps * settings["batch_size"], "validations": validations}


def training_in_rounds(name: str, settings: Values, results: Path) -> Work:
    cpu = torch.device("cpu")
    training = method_training(name, settings, False, 0, results / DATA, results / SEGMENTER, cpu)
    assert isinstance(training.batches, Batches)
    training.batches.rows = training.batches.rows[::SHORTER]
    rounds = count()

    def work() -> None:
        if not (done := next(rounds)):  # to warm up, with a step that is then taken again
            training.advance()
            training.record.step = 0
        while training.record.step < training.steps * done // ROUNDS:
            training.advance()

    return work


def run(results: Path) -> None:
    """`results` is the folder of a run of `laptop`, with its prepared photographs and S_N."""
    methods = {name: shortened(name) for name in ("otre", "tpot")}
    laps = alternate([partial(training_in_rounds, *each, results) for each in methods.items()], ROUNDS)
    costs = [
        sum(lap.seconds for lap in own) / settings["samples"]
        for own, settings in zip(laps, methods.values(), strict=True)
    ]
    heading("Training in `laptop`", "Each sample", "Against OTRE-GAN")
    for name, cost in zip(methods, costs, strict=True):
        row(f"`{name}`", f"{1000 * cost:.1f} ms", f"{cost / costs[0]:.2f}×")
