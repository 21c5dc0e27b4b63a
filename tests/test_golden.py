"""A few steps of every training must give the recorded figures.

Users' finished models are kept across upgrades on that promise. If this fails, the change alters trained
weights: undo it, or make it retrain the models and record their figures with
`python -m tests.test_golden NAME...`. Those never recorded again are the figures of commit d4206e8.
"""

import json
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch

from benchmarks.drawn import NARROW, drawn_training
from fundusbench.data.arrays import Part
from fundusbench.settings import SegmenterSettings
from fundusbench.training.vessels import segmenter_training

FOLDER = Path(__file__).with_name("golden")  # its drawn retinas are kept, since OpenCV's versions round apart
GOLDEN = FOLDER / "figures.json"
CPU, SIZE = torch.device("cpu"), 32
SHORT = {"samples": 20, "batch_size": 2, "validations": 2, "precision": "float32"}
# At their published rates, these magnify a difference in rounding past the tolerance within ten steps.
SLOWED = {"tpot": {"learning_rate": 1e-5}, "otre": {"learning_rate": 1e-5}, "cunsb": {"learning_rate": 1e-6}}
SEGMENTERS = ["unet", "cascade"]
# Other processors round differently, and Adam moves a weight even where its gradient is only rounding.
LOSS_TOLERANCE, WEIGHT_TOLERANCE = 3e-3, 2e-2


def training_of(name, **changes):
    if name in NARROW:
        return drawn_training(name, NARROW[name] | SHORT | SLOWED.get(name, {}) | changes, FOLDER, SIZE, CPU)
    settings = SegmenterSettings(
        network=name, width=4, depth=2, crop=24, samples=20, batch_size=2, decay=True
    )
    inputs = Part(FOLDER / f"{SIZE}px/inputs")
    examples = list(zip(inputs["low"][:3], inputs["mask"][:3], strict=True))
    training = segmenter_training(name, examples, settings, 0, CPU)
    training.rows = 2
    return training


def figures(training):
    """The history's losses and scores, and how far each network's weights have moved."""
    start = deepcopy(training.learner.state_dict())
    while training.record.step < training.steps:
        training.advance()
    found = {
        f"{key} at {row['step']}": row[key] for row in training.record.history for key in row if key != "step"
    }
    for name, network in training.learner.named_children():
        moves = [(weight - start[f"{name}.{key}"]).flatten() for key, weight in network.named_parameters()]
        if moves:
            found[f"{name} moved"] = torch.cat(moves).norm().item()
    return found


def golden(name):
    return {
        key: pytest.approx(figure, WEIGHT_TOLERANCE if key.endswith("moved") else LOSS_TOLERANCE, abs=1e-6)
        for key, figure in json.loads(GOLDEN.read_text())[name].items()
    }


@pytest.mark.parametrize("name", [*NARROW, *SEGMENTERS])
def test_training_gives_the_released_figures(name):
    assert figures(training_of(name)) == golden(name)


@pytest.mark.parametrize("change", ["loss weight", "schedule", "batch order"])
def test_the_figures_show_a_small_change(change):
    training = training_of("ott", **({"lambda_transport": 30.3} if change == "loss weight" else {}))
    if change == "schedule":
        training.learner.schedule = lambda fraction: 1 if fraction < 0.6 else 0.1
    if change == "batch order":
        training.batches = lambda step, batches=training.batches: batches({2: 3, 3: 2}.get(step, step))
    assert figures(training) != golden("ott")


if __name__ == "__main__":
    recorded = json.loads(GOLDEN.read_text()) | {name: figures(training_of(name)) for name in sys.argv[1:]}
    GOLDEN.write_text(json.dumps(recorded, indent=1) + "\n")
