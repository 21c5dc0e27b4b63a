"""Train S_N, or the audit's judge, on a vessel set's training images and nothing else."""

from typing import Any

import numpy as np
import torch

from fundusbench.data.degradation.cofenet import CODES, draw, render
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, shrink_label
from fundusbench.runtime.job import Job
from fundusbench.settings import SegmenterSettings
from fundusbench.training import loop
from fundusbench.training.checkpoint import write_state
from fundusbench.training.vessels import train_segmenter
from fundusbench.util.files import derived_seed

COPIES = 12  # of each photograph, each in other colours; two in three are also degraded


def run(job: Job, role: str, size: int, settings: dict[str, Any]) -> None:
    manifest, seed = Manifest(job.inputs["manifest"]), derived_seed(role)
    random, examples = np.random.default_rng(seed), []
    for row in manifest.part("train"):
        image, mask, label = manifest.read(row)
        assert label is not None
        for copy in range(COPIES):
            view = recolour(image, random)
            if copy % 3:
                view = render(view, mask, draw(seed + copy, row["image"], CODES[random.integers(len(CODES))]))
            examples.append((shrink(view, size), shrink_label(label, size)))
    device = torch.device(job.device)
    training = train_segmenter(job.name, examples, SegmenterSettings(**settings), seed, device, job.state)
    write_state(
        job.output / "weights.safetensors", {"settings": settings, "weights": training.learner.state_dict()}
    )
    loop.write_history(training, job.output / "history.csv")
    job.notes.update(seed=seed, training_seconds=training.record.seconds)


def recolour(image: Image, random: np.random.Generator) -> Image:
    """Other cameras and eyes are darker, greener and bluer than those of one vessel set."""
    gain = random.uniform(0.6, 1.15) * random.uniform((0.75, 0.85, 0.7), (1.1, 1.35, 1.7))
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None] ** random.uniform(0.75, 1.25)
    return curves.clip(0, 255).astype(np.uint8)[image, np.arange(3)]
