"""Image sets on disk: a few array files each, because clusters choke on many small files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from fundusbench.util.files import read_rows

COLUMNS = ("image", "patient", "quality", "grade")  # of images.csv


class Part:
    """One part of a split: `images.csv`, and 8-bit arrays with one entry for each of its rows.

    Arrays are mapped, so jobs on one machine share a single copy of what they read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = read_rows(folder / "images.csv")
        self.arrays: dict[str, NDArray[np.uint8]] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[np.uint8]:
        if name not in self.arrays:
            self.arrays[name] = np.load(self.folder / f"{name}.npy", mmap_mode="r")
        return self.arrays[name]


def write_arrays(folder: Path, count: int, entries: Iterable[Mapping[str, NDArray[np.uint8]]]) -> None:
    """Append each of `count` entries to the `.npy` files named by its keys, holding one at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for _, entry in zip(range(count), entries, strict=True):
            for name, array in entry.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.npy").open("wb"))
                    header = {
                        "descr": array.dtype.str,
                        "fortran_order": False,
                        "shape": (count, *array.shape),
                    }
                    np.lib.format.write_array_header_1_0(files[name], header)
                files[name].write(array.tobytes())


def streamed[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on several threads, never more than a few results ahead of its reader."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def parts_in(folder: Path) -> dict[str, Part]:
    return {listing.parent.name: Part(listing.parent) for listing in sorted(folder.glob("*/images.csv"))}
