"""A training step of each method at the paper's width and resolution, on one core.

The step lies in the last quarter of training, so TPOT's has the topology loss. Frozen networks have
random weights, which cost the same time as trained ones.
"""

from functools import partial
from pathlib import Path

import torch

from benchmarks.drawn import drawn_training, paper_segmenter
from benchmarks.material import SIZE, real_batch
from benchmarks.peers.steps import as_released
from benchmarks.timing import Work, compare, measure
from fundusbench.method import Trainable
from fundusbench.settings import Values

CPU, BATCH_SIZE = torch.device("cpu"), 2


def step(name: str, plain: bool, material: Path) -> Work:
    segmenter = paper_segmenter(CPU, torch.contiguous_format if plain else torch.channels_last, material)
    changes: Values = {"precision": "float32"} if plain else {}
    training = drawn_training(name, changes, material, SIZE, CPU, segmenter)
    assert isinstance(training.learner, Trainable)
    settings = training.learner.settings
    batch = real_batch(material, BATCH_SIZE, SIZE * settings.scale, CPU)
    training.batches, training.steps, training.rows = lambda _: batch, 1000, 1
    if plain:
        as_released(training)

    def work() -> None:
        training.record.step = 755  # always the same, because CUNSB-RFIE's cost depends on a random draw
        for _ in range(getattr(settings, "critic_updates", 1)):
            training.advance()

    return work


def run(material: Path, names: list[str]) -> None:
    for name in names:
        ours, theirs = (measure(partial(step, name, plain, material)) for plain in (False, True))
        peer = "as released" if name in ("otre", "tpot") else "float32, default layout"
        compare(f"Training step, `{name}`", ours, peer, theirs)
