"""Telling whether two sites have prepared the same images, although their CPUs may round differently.

Checksums would differ for one pixel. Each image is instead measured by six averages, which rounding hardly
moves: the levels of its quarters, its contrast, and its sharpness. They are far too few to show it.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fundusbench.data.arrays import COLUMNS, Part, parts_in
from fundusbench.settings import Strict
from fundusbench.util.files import fingerprint

ARRAYS = {"clean": "originals", "low": "inputs", "label": "vessel labels", "lesions": "lesion labels"}
AVERAGES = 6
TOLERANCE = 0.5  # in 8-bit levels
FLIPS = 2  # and so many pixels of a mask or label may fall on the other side of its edge


class PartSummary(Strict):
    count: int
    names: str  # a digest of all names, patients and grades
    averages: dict[str, list[int]]  # by array: those of each image in turn, in tenths of a level


Summaries = dict[str, PartSummary]


def summarise(folder: Path) -> Summaries:
    return {name: summarise_part(part) for name, part in parts_in(folder).items()}


def summarise_part(part: Part) -> PartSummary:
    order = sorted(range(len(part)), key=lambda place: part.rows[place]["image"])
    # Where the audit alters a photograph follows from the judge, which no two sites train to the same bytes.
    arrays = [] if (part.folder / "sites.npy").exists() else ARRAYS
    return PartSummary(
        count=len(part),
        names=fingerprint([[part.rows[place][key] for key in COLUMNS] for place in order]),
        averages={
            name: [round(10 * each) for place in order for each in averages(part[name][place])]
            for name in arrays
            if (part.folder / f"{name}.npy").exists()
        },
    )


def averages(image: NDArray[np.uint8]) -> list[float]:
    levels = image.astype(np.float32)
    quarters = (each for half in np.array_split(levels, 2) for each in np.array_split(half, 2, axis=1))
    sharpness = np.abs(np.diff(levels, axis=0)).mean()
    return [*(float(each.mean()) for each in quarters), float(levels.std()), float(sharpness)]


def differences(
    ours: Mapping[str, PartSummary], theirs: Mapping[str, PartSummary], size: int
) -> Iterator[str]:
    """In words. `theirs` is the pack's."""
    tolerance = TOLERANCE + FLIPS * 255 / (size / 2) ** 2
    for name in sorted(ours.keys() | theirs.keys()):
        here, there = ours.get(name), theirs.get(name)
        counts = [each.count if each else 0 for each in (here, there)]
        if not (here and there) or here.count != there.count:
            yield f"`{name}` has {counts[0]:,} photographs here and {counts[1]:,} in the pack"
        elif here.names != there.names:
            yield f"`{name}` has other photographs, patients or grades"
        else:
            for array, values in here.averages.items():
                packed = there.averages.get(array, [])
                gaps = (
                    np.subtract(values, packed, dtype=float)
                    if len(packed) == len(values)
                    else np.inf * np.ones(len(values))
                )
                if count := (np.abs(gaps).reshape(-1, AVERAGES).max(axis=1) > 10 * tolerance).sum():
                    yield f"the pixels differ in {count:,} of the {here.count:,} {ARRAYS[array]} of `{name}`"
