"""Telling whether two sites have prepared the same images, although their CPUs may round differently.

Checksums would differ for one pixel. Each image is instead measured by six averages, which rounding hardly
moves: the levels of its quarters, its contrast, and its sharpness. They are far too few to show it.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fundusbench.data.arrays import COLUMNS, Part, parts_in
from fundusbench.data.sources.inventory import LESIONS
from fundusbench.settings import Strict
from fundusbench.util.files import fingerprint

ARRAYS = {"clean": "originals", "low": "inputs", "label": "vessel labels"}
ARRAYS |= {kind: f"labels of {kind.replace('_', ' ')}" for kind in LESIONS}
WITNESS = "witness"  # the part that holds second photographs, laid over the poor ones
AVERAGES = 6
TOLERANCE = 0.5  # in 8-bit levels
FLIPS = 2  # and so many pixels of a mask or label may fall on the other side of its edge

Tenths = Annotated[int, Field(ge=0, le=2550)]


class PartSummary(Strict):
    count: int
    names: str  # a digest of all names, patients and grades
    averages: dict[str, list[Tenths]]  # by array: those of each image in turn, in tenths of a level


Summaries = dict[str, PartSummary]


def summarise(folder: Path) -> Summaries:
    return {name: summarise_part(part) for name, part in parts_in(folder).items()}


def summarise_part(part: Part) -> PartSummary:
    order = sorted(range(len(part)), key=lambda place: part.rows[place]["image"])
    # Where the audit alters a photograph follows from the judge, which no two sites train to the same bytes.
    arrays = {} if (part.folder / "sites.npy").exists() else arrays_of(part)
    return PartSummary(
        count=len(part),
        names=fingerprint([identity(part.rows[place]) for place in order]),
        averages={
            name: [round(10 * each) for place in order for each in averages(array[place])]
            for name, array in arrays.items()
        },
    )


def identity(row: Mapping[str, str]) -> list[object]:
    """Which of an eye's other photographs fits best may depend on the CPU, but not whether it has one."""
    return [row["image"], row["eye"], bool(row[WITNESS])] if WITNESS in row else [row[key] for key in COLUMNS]


def arrays_of(part: Part) -> dict[str, NDArray[np.uint8]]:
    """Each kind of lesion by itself, or two kinds could be taken for each other."""
    found = {name: part[name] for name in ARRAYS if (part.folder / f"{name}.npy").exists()}
    if (part.folder / "lesions.npy").exists():
        found |= {kind: part["lesions"][..., channel] for channel, kind in enumerate(LESIONS)}
    return found


def averages(image: NDArray[np.uint8]) -> list[float]:
    levels = image.astype(np.float32)
    quarters = (each for half in np.array_split(levels, 2) for each in np.array_split(half, 2, axis=1))
    sharpness = np.abs(np.diff(levels, axis=0)).mean()
    return [*(float(each.mean()) for each in quarters), float(levels.std()), float(sharpness)]


def differences(
    ours: Mapping[str, PartSummary], theirs: Mapping[str, PartSummary], size: int
) -> Iterator[str]:
    """In words. `theirs` is the pack's."""
    for name in sorted(ours.keys() | theirs.keys()):
        here, there = ours.get(name), theirs.get(name)
        counts = [each.count if each else 0 for each in (here, there)]
        if not (here and there) or here.count != there.count:
            yield f"`{name}` has {counts[0]:,} photographs here and {counts[1]:,} in the pack"
        elif here.names != there.names:
            what = (
                "other pairs of photographs" if name == WITNESS else "other photographs, patients or grades"
            )
            yield f"`{name}` has {what}"
        elif name != WITNESS:  # registration may end elsewhere on another CPU, so that earns only a remark
            for array in here.averages:
                if count := unlike(here, there, array, size):
                    yield f"the pixels differ in {count:,} of the {here.count:,} {ARRAYS[array]} of `{name}`"


def unlike(ours: PartSummary, theirs: PartSummary, array: str, size: int) -> int:
    """How many images differ by more than rounding."""
    values, packed = ours.averages[array], theirs.averages.get(array, [])
    if len(packed) != len(values):
        return ours.count
    gaps = np.abs(np.subtract(values, packed)).reshape(-1, AVERAGES).max(axis=1)
    return int((gaps > 10 * (TOLERANCE + FLIPS * 255 / (size / 2) ** 2)).sum())
