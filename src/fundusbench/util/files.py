"""Small things that every stage does with files."""

import csv
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fundusbench.errors import BenchError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name, and rename it to `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_shared(path: Path) -> Iterator[Path]:
    """`replacing`, for a file that several processes may write at once. The last of them wins."""
    own = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    with replacing(own) as partial:
        yield partial
    own.replace(path)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Give an empty folder, and put it in the place of `folder` once it is filled."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{folder.name}.", folder.parent) as temporary:
        (partial := Path(temporary, "new")).mkdir()
        yield partial
        with suppress(FileNotFoundError):
            folder.rename(Path(temporary, "old"))
        partial.rename(folder)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BenchError(f"{path} is not UTF-8 text: save it again with that encoding") from None


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: Any) -> str:
    """A short name for JSON values, the same in every process and on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def derived_seed(*values: Any) -> int:
    return int(fingerprint(*values), 16) >> 1


def write_rows(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(columns), extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
