"""The hashes that stand for the names of images and patients in a pack."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from fundusbench.util.files import fingerprint, read_rows

LENGTH = 12
HASH = f"[0-9a-f]{{{LENGTH}}}"


def names_in(images: Path) -> list[str]:
    """Of a test set's images and patients."""
    rows = [row for listing in images.glob("*/images.csv") for row in read_rows(listing)]
    return sorted({row[key] for row in rows for key in ("image", "patient")})


def hashing(images: Path) -> Callable[[str], str]:
    """For one test set. All of its names go into each hash, so no one name can be found by trying."""
    salt = fingerprint("salt", names_in(images))
    return cache(lambda name: fingerprint(salt, name)[:LENGTH])
