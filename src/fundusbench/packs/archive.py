"""The zip file. Members are read by names that we make, within limits, and are never extracted by theirs."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fundusbench.errors import BenchError
from fundusbench.packs.contents import CONTENTS, FORMAT, Contents
from fundusbench.util.validation import validate

WEIGHTS = "weights.safetensors"
MOST_MEMBERS = 50_000
# In megabytes when unpacked: of each member, and of them all.
TEXT_LIMITS, WEIGHTS_LIMITS = (50, 500), (4_000, 50_000)
MOST_READ = 2_000  # megabytes, in which an index counts for each file of scores that it serves
PIECE = 2**20


class Pack:
    """Open for reading, until its `with` block ends."""

    def __init__(self, path: Path) -> None:
        self.path, self.bytes_read = path, 0
        try:
            self.file = zipfile.ZipFile(path)
        except OSError as error:
            raise BenchError(f"cannot read the pack {path}: {error.strerror}") from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise self.refusal("it is no zip file, or is cut off") from None

    def __enter__(self) -> "Pack":
        try:
            self.check_sizes()
        except BenchError:
            self.file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def refusal(self, why: str) -> BenchError:
        return BenchError(f"{self.path} is not a usable pack: {why}")

    def check_sizes(self) -> None:
        """`zipfile` yields no more of a deflated member than its stated size."""
        members = self.file.infolist()
        if len(members) > MOST_MEMBERS:
            raise self.refusal(f"it holds over {MOST_MEMBERS:,} files")
        if not all(0 <= each.header_offset < self.file.start_dir for each in members):
            raise self.refusal("its list of files is damaged")
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
            raise self.refusal("it is compressed by another method than deflate")
        for weights, (each_limit, limit) in ((False, TEXT_LIMITS), (True, WEIGHTS_LIMITS)):
            sizes = [each.file_size for each in members if each.filename.endswith(f"/{WEIGHTS}") == weights]
            if max(sizes, default=0) > each_limit * 10**6 or sum(sizes) > limit * 10**6:
                what = "weights" if weights else "scores and records"
                raise self.refusal(f"its {what} exceed {each_limit:,} MB a file, or {limit:,} MB in all")

    def has(self, name: str) -> bool:
        return name in self.file.NameToInfo

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if not self.has(name):
            raise self.refusal(f"it has no {name}")
        try:
            with self.file.open(name) as member:
                yield member
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
            raise self.refusal(f"its {name} is damaged") from None

    def read(self, name: str) -> bytes:
        with self.open(name) as member:  # in pieces, since one call would inflate up to 1 GB before it stops
            content = b"".join(iter(lambda: member.read(PIECE), b""))
        self.bytes_read += len(content)
        if self.bytes_read > MOST_READ * 10**6:
            raise self.refusal(f"with their names, its scores exceed {MOST_READ:,} MB")
        return content

    def json(self, name: str) -> object:
        try:
            values = json.loads(self.read(name))
            json.dumps(values, ensure_ascii=False).encode()  # half of a surrogate pair cannot be written
            return values
        except (ValueError, RecursionError):
            raise self.refusal(f"its {name} is damaged") from None

    def contents(self) -> Contents:
        values = self.json(CONTENTS)
        if not (isinstance(values, dict) and isinstance(version := values.get("format"), int)):
            raise self.refusal(f"its {CONTENTS} names no format")
        if version > FORMAT:
            raise BenchError(f"{self.path} has format {version}: upgrade fundusbench to read it")
        return self.checked(Contents, values, CONTENTS)

    def checked[Valid](self, model: type[Valid], values: object, name: str) -> Valid:
        try:
            return validate(model, values, name)
        except BenchError as error:
            raise self.refusal(str(error)[:400]) from None


def add(file: zipfile.ZipFile, name: str, content: str | bytes) -> None:
    """With no date, so that the same results give the same bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    file.writestr(member, content, zipfile.ZIP_DEFLATED, 1 if name.endswith(WEIGHTS) else 9)
