"""Finding test photographs that a pack's models have learnt from.

A sketch is a small picture of an eye's vessels, and so stays out of a pack. In its place is the side of each
of 1,024 fixed planes on which it lies. The share of these on which two differ estimates the angle between
them (SimHash), so a copy is found even if it was resized or saved again.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fundusbench.data.arrays import parts_in, streamed
from fundusbench.data.sources.copies import SIDE, Sketches, unit_rows
from fundusbench.data.sources.manifest import Manifest, read_sketches

BITS = 1024
COPY = 0.8  # the correlation above which two are one picture; docs/sharing.md has the measurements
UNTESTED = ("train", "unchanged")  # parts that are meant to hold training or validation photographs


@cache
def planes() -> NDArray[np.float32]:
    """From a hash, since NumPy's random numbers may change with its version."""
    return signs(hashlib.shake_256(b"fundusbench").digest(SIDE**2 * BITS // 8))


def signs(marks: bytes) -> NDArray[np.float32]:
    return np.unpackbits(np.frombuffer(marks, np.uint8)).reshape(-1, BITS).astype(np.float32) * 2 - 1


def marks_of(sketches: Sketches) -> bytes:
    return np.packbits(unit_rows(sketches["pattern"]) @ planes() > 0).tobytes() if len(sketches) else b""


def correlations(marks: bytes, seen: bytes) -> list[float]:
    """For each of `marks`, an estimate of its pattern's highest correlation with one of `seen`."""
    known, ours = signs(seen).T, signs(marks)
    agreement = (
        each for start in range(0, len(ours), 256) for each in (ours[start : start + 256] @ known).max(axis=1)
    )
    return [float(np.sin(each / BITS * np.pi / 2)) for each in agreement]


def seen_before(images: Path, manifest: Manifest, seen: bytes, threads: int) -> list[str]:
    """The files of a test set that show one of the pictures in `seen`."""
    parts = (part for name, part in parts_in(images).items() if name not in UNTESTED)
    tested = {row["image"] for part in parts for row in part.rows}
    rows = [row for row in manifest.rows if row["image"] in tested and row["part"] != "train"]
    marks = b"".join(streamed(lambda row: marks_of(read_sketches(manifest.source, row)[:1]), rows, threads))
    return [row["file"] for row, each in zip(rows, correlations(marks, seen), strict=True) if each > COPY]
