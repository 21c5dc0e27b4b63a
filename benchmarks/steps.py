"""A training step at the paper's width and resolution, on one core: ours in both precisions, and a peer's.

The step lies in the last quarter of training, so TPOT's has the topology loss. Frozen networks have
random weights, which cost the same time as trained ones.
"""

from functools import partial
from pathlib import Path
from statistics import median

import torch

from benchmarks.drawn import drawn_training, paper_segmenter
from benchmarks.material import SIZE, real_batch
from benchmarks.peers.steps import as_released
from benchmarks.timing import Work, alternate, heading, ratios, row
from fundusbench.method import Trainable

CPU, BATCH_SIZE, ROUNDS = torch.device("cpu"), 2, 4
RELEASED = ["otre", "tpot"]  # any other method's peer is only our own step, in the default layout
PRECISIONS = ("float32", "bfloat16")


def step(name: str, material: Path, precision: str, plain: bool = False) -> Work:
    segmenter = paper_segmenter(CPU, torch.contiguous_format if plain else torch.channels_last, material)
    training = drawn_training(name, {"precision": precision}, material, SIZE, CPU, segmenter)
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


def run(material: Path, names: list[str], rounds: int = ROUNDS) -> None:
    heading("Training step", "Contender", "User", "System", "Memory", "Ratio", "Ratio of user time")
    for name in names:
        peer = "as released, float32" if name in RELEASED else "ours, float32, default layout"
        contenders = {peer: partial(step, name, material, "float32", plain=True)}
        contenders |= {f"ours, {each}": partial(step, name, material, each) for each in PRECISIONS}
        all_laps = alternate(list(contenders.values()), rounds)
        theirs = all_laps[0]
        for contender, laps in zip(contenders, all_laps, strict=True):
            user, system, _ = map(median, zip(*laps, strict=True))
            costs = f"{user:.2f} s", f"{system:.2f} s", f"{laps[-1].gibibytes:.1f} GiB"
            gains = ["" if laps is theirs else ratios(theirs, laps, part) for part in ("seconds", "user")]
            row(f"`{name}`", contender, *costs, *gains)
