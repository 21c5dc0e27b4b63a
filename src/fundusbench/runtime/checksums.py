"""Telling whether a file's bytes have changed, mostly without reading it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fundusbench.util.files import checksum, replacing_shared


class Stamp(NamedTuple):
    size: int = 0
    modified: int = 0
    sha256: str = ""  # empty for a file that cannot be opened


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
        return Stamp(status.st_size, status.st_mtime_ns, checksum(path))
    except OSError:  # such as a broken link, which the job that reads it will name
        return Stamp()


class Checksums:
    """Remembers, in the file `memory`, the checksums that it had to compute."""

    def __init__(self, memory: Path | None = None) -> None:
        self.memory, self.learnt = memory, False
        self.known: dict[str, Stamp] = {}
        if memory:
            with suppress(OSError, ValueError):
                self.known = {path: Stamp(*each) for path, each in json.loads(memory.read_text()).items()}

    def of(self, path: Path | str, earlier: Stamp | None = None) -> str:
        try:
            status = os.stat(path)  # noqa: PTH116 (three times faster than through a Path)
        except OSError:
            return ""
        for candidate in (earlier, self.known.get(str(path))):
            if candidate and candidate[:2] == (status.st_size, status.st_mtime_ns):
                return candidate.sha256
        self.known[str(path)], self.learnt = stamp(Path(path)), True
        return self.known[str(path)].sha256

    def unchanged(self, path: Path | str, earlier: Stamp) -> bool:
        return self.of(path, earlier) == earlier.sha256

    def save(self) -> None:
        if self.memory and self.learnt:
            with replacing_shared(self.memory) as partial:
                partial.write_text(json.dumps(self.known))
