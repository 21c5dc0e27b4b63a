"""A training step at the paper's width and resolution, on one core: as released, and ours in both precisions.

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

CPU, ROUNDS = torch.device("cpu"), 3
METHODS = ("otre", "tpot")  # those whose released step is in `peers/`
PRECISIONS = ("float32", "bfloat16")


def step(name: str, material: Path, batch_size: int, precision: str, released: bool = False) -> Work:
    segmenter = paper_segmenter(CPU, torch.contiguous_format if released else torch.channels_last, material)
    training = drawn_training(name, {"precision": precision}, material, SIZE, CPU, segmenter)
    batch = real_batch(material, batch_size, SIZE, CPU)
    training.batches, training.steps, training.rows = lambda _: batch, 1000, 1
    training.record.step = 755
    if released:
        as_released(training)
    return training.advance


def run(material: Path, names: list[str], batch_size: int) -> None:
    heading("Method", "Step", "User", "Kernel", "Page faults", "Memory", "Ratio", "Ratio of user time")
    for name in names:
        set_up = partial(step, name, material, batch_size)
        contenders = {"as released, float32": partial(set_up, "float32", released=True)}
        contenders |= {f"ours, {each}": partial(set_up, each) for each in PRECISIONS}
        all_laps = alternate(list(contenders.values()), ROUNDS)
        theirs = all_laps[0]
        for contender, laps in zip(contenders, all_laps, strict=True):
            user, kernel, faults, _ = map(median, zip(*laps, strict=True))
            costs = f"{user:.2f} s", f"{kernel:.2f} s", f"{faults:,.0f}", f"{laps[-1].gibibytes:.1f} GiB"
            gains = ["" if laps is theirs else ratios(theirs, laps, part) for part in ("seconds", "user")]
            row(f"`{name}`", contender, *costs, *gains)
