"""Real photographs and real vessel maps to time things on."""

from pathlib import Path

import numpy as np
import torch

from fundusbench.data.degradation.cofenet import draw, render, spot_mask
from fundusbench.data.images import shrink
from fundusbench.data.sources.manifest import read_entry, shrink_label
from fundusbench.method import Batch
from fundusbench.nn.tensors import to_tensor
from fundusbench.planning.config import load_config
from fundusbench.planning.datasets import describe
from fundusbench.settings import SegmenterSettings
from fundusbench.training.checkpoint import write_state
from fundusbench.training.vessels import train_segmenter

SIZE = 256
SEGMENTER = SegmenterSettings(width=8, depth=2, crop=48, samples=2400, learning_rate=4e-3, decay=True)


def prepare(drive: Path, folder: Path) -> None:
    """Crop and degrade DRIVE, and train a small segmenter on it."""
    entries = describe(load_config({"preset": "paper", "drive": str(drive)}), "drive", "vessels").entries()
    arrays, examples = [], []
    for entry in entries:
        clean, mask, label = read_entry(drive, vars(entry))
        assert label is not None
        draws = draw(0, entry.image)
        low = render(clean, mask, draws)
        if entry.part == "train":
            examples += [(shrink(image, SIZE), shrink_label(label, SIZE)) for image in (clean, low)]
        else:
            arrays.append(np.dstack([low, clean, mask, spot_mask(draws)]))
    np.save(folder / "images.npy", arrays)
    trained = train_segmenter("segmenter", examples, SEGMENTER, 0, torch.device("cpu"), folder).learner
    write_state(
        folder / "weights.safetensors", {"settings": SEGMENTER.model_dump(), "weights": trained.weights()}
    )


def real_batch(folder: Path, count: int, side: int, device: torch.device) -> Batch:
    images = np.load(folder / "images.npy", mmap_mode="r")[:count]
    kinds = images[..., :3], images[..., 3:6], images[..., 6], images[..., 7]
    return Batch(*(to_tensor(np.stack([shrink(each, side) for each in kind]), device) for kind in kinds))
