"""Working through a user's photographs: a bad file is named, and the rest go on."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from fundusbench.data.arrays import streamed
from fundusbench.data.listing import find_images, stem, walk
from fundusbench.errors import BenchError
from fundusbench.util.explain import explain

MOST_THREADS = 8  # each holds a decoded photograph or two

Result = TypeVar("Result")


def cores() -> int:
    """Those that this process may use, which on a cluster is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def photographs(source: Path) -> dict[str, Path]:
    """A file, or all those under a folder, by id."""
    if source.is_file():
        return {stem(source.name): source}
    if found := {image: source / file for image, file in find_images(source).items()}:
        if others := [file for file in walk(source, ("",)) if stem(file) == file]:
            print(
                f"Ignoring files without an image's extension ({len(others):,}): {', '.join(others[:5])}",
                file=sys.stderr,
            )
        return found
    raise BenchError(f"{source} holds no JPEG, PNG, TIFF, BMP or PPM files")


class Failures:
    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        self.messages.append(message)
        tqdm.write(f"Skipped: {message}", sys.stderr)

    def survivors(self, work: Callable[[str], Result], images: Collection[str]) -> Iterator[Result]:
        def attempt(image: str) -> Result | Exception:
            try:
                return work(image)
            except (BenchError, OSError) as error:
                return error

        results = streamed(attempt, images, min(cores(), MOST_THREADS))
        for result in tqdm(results, total=len(images), unit="image", disable=None, leave=False):
            if isinstance(result, Exception):
                self.add(explain(result))
            else:
                yield result

    def conclude(self) -> None:
        if self.messages:
            raise BenchError(f"{len(self.messages):,} skipped, as named above")
