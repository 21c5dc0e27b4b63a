"""One job at a time in a folder. The system frees the lock when its holder dies, so none goes stale."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


def is_locked(folder: Path) -> bool:
    if not (folder / "lock").exists():
        return False
    try:
        with FileLock(folder / "lock", blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """A Slurm job can outlive its Snakemake. Its twin waits here, then finds the work done."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Another job is at work in {folder}; waiting for it to end.", file=sys.stderr, flush=True)
        lock.acquire(poll_interval=1)
    try:
        yield
    finally:
        lock.release()
