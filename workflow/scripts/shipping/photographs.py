"""The photographs that the shipped weights learn from, as stored arrays and as batches."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from fundusbench.methods._cautious import MIRRORINGS
from fundusbench.methods.relight import THUMBNAIL

from fundusbench.data.arrays import Part, streamed, write_arrays
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import read_cropped
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import ManifestLine
from fundusbench.method import Batch
from fundusbench.nn.tensors import to_tensor
from fundusbench.training.batches import shuffled
from fundusbench.training.inference import resized
from fundusbench.util.files import write_rows

SIZE = 256
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
THREADS = os.cpu_count() or 1


def is_held_back(row: ManifestLine) -> bool:
    """A fifth of the patients in DeepDRiD's training folder serve to choose settings."""
    return int(row["patient"]) % 5 == 0


def stored(folder: Path, files: Sequence[Path], size: int, degraded: bool = False) -> Part:
    def arrays(index: int) -> dict[str, Image]:
        clean, mask = read_cropped(files[index])
        low = {"low": render(clean, mask, draw(0, str(index)))} if degraded else {}
        return {name: shrink(array, size) for name, array in {"clean": clean, "mask": mask, **low}.items()}

    if not (folder / "images.csv").exists():
        write_arrays(folder, len(files), streamed(arrays, range(len(files)), THREADS))
        write_rows(folder / "images.csv", ["image"], ({"image": file.stem} for file in files))
    return Part(folder)


def clean_batches(part: Part, count: int) -> Callable[[int], Batch]:
    def batch(step: int) -> Batch:
        chosen = shuffled(len(part), 0, step, count)
        sides = MIRRORINGS[step % len(MIRRORINGS)]
        clean, mask = (to_tensor(part[name][chosen], DEVICE).flip(sides) for name in ("clean", "mask"))
        if margin := (0, 0, 0, 5, 8)[step % 5] * (clean.shape[-1] == THUMBNAIL):  # the frame cuts the field
            clean, mask = (resized(x[..., margin:-margin, margin:-margin], THUMBNAIL) for x in (clean, mask))
        return Batch(clean, clean, mask)

    return batch
