"""Working through a user's photographs: a bad file is named, and the rest go on."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from tqdm import tqdm

from fundusbench.data.arrays import streamed
from fundusbench.data.formats.identify import FORMATS, format_of, unsupported
from fundusbench.data.listing import by_id, stem, walk
from fundusbench.errors import BenchError
from fundusbench.util.explain import explain

MOST_THREADS = 8  # each holds a decoded photograph or two
LIKE_TEXT = ("BMP", "PPM")  # their signatures, such as "BM" and "P1", also begin tables and notes


class Failures:
    def __init__(self) -> None:
        self.messages: list[str] = []
        self.ignored: list[str] = []  # files that are no pictures, and so no failures

    def add(self, message: str) -> None:
        self.messages.append(message)
        tqdm.write(f"Skipped: {message}", sys.stderr)

    def survivors[Result](self, work: Callable[[str], Result], images: Collection[str]) -> Iterator[Result]:
        def attempt(image: str) -> Result | Exception:
            try:
                return work(image)
            except (BenchError, OSError) as error:
                return error

        results = streamed(attempt, images, min(os.process_cpu_count() or 1, MOST_THREADS))
        for result in tqdm(results, total=len(images), unit="image", disable=None, leave=False):
            if isinstance(result, Exception):
                self.add(explain(result))
            else:
                yield result

    def conclude(self) -> None:
        if self.messages:
            raise BenchError(f"{len(self.messages):,} skipped, as named above")


def photographs(source: Path, failures: Failures | None = None) -> dict[str, Path]:
    """A file, or all the pictures under a folder, by id. Any that cannot even be tried are failures."""
    if source.is_file():
        return {stem(source.name): source}
    failures = failures or Failures()
    fail, others = failures.add, failures.ignored
    pictures: list[str] = []
    for file in walk(source, ("",), onerror=lambda error: fail(explain(error))):
        try:
            (pictures if stem(file) != file or holds_picture(source / file) else others).append(file)
        except (BenchError, OSError) as error:
            fail(explain(error))
    if not pictures:
        raise BenchError(f"{source} holds no files in the formats {', '.join(FORMATS)}")
    if others:
        print(
            f"Ignoring files that are no pictures ({len(others):,}): {', '.join(others[:5])}", file=sys.stderr
        )
    return {image: source / file for image, file in by_id(pictures).items()}


def holds_picture(path: Path) -> bool:
    """For a file whose name does not say."""
    name = format_of(path) if path.stat().st_size else None
    if name and name not in FORMATS:
        raise BenchError(f"{path}: {unsupported(name)}")
    return name not in (None, *LIKE_TEXT)
