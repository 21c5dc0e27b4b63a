"""One job at a time in a folder, on any file system.

Many cluster file systems have no `flock`, or one that a single node sees. So a lock is a file that its holder
keeps touching. A dead holder's lock is free at once on its own machine, and after LEASE_SECONDS on others.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import LeaseCompromise, SoftFileLease, Timeout

LEASE = "lease"
LEASE_SECONDS = 60


def lease(folder: Path) -> SoftFileLease:
    return SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)


def is_locked(folder: Path) -> bool:
    try:
        if time.time() - (folder / LEASE).stat().st_mtime > LEASE_SECONDS:
            return False
        with lease(folder).acquire(blocking=False):
            return False
    except FileNotFoundError:
        return False
    except (Timeout, PermissionError):
        return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """A job can outlive its Snakemake. Its twin waits here, then finds the work done."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS, on_compromise=give_way)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Another job is at work in {folder}; waiting for it to end.", file=sys.stderr, flush=True)
        lock.acquire(poll_interval=1)
    try:
        yield
    finally:
        lock.release()


def give_way(loss: LeaseCompromise) -> None:
    """This job was suspended for so long that another took over. Tidying up would damage that one's work."""
    print(f"This job has lost its lock, {loss.lock_file}, and so it stops.", file=sys.stderr, flush=True)
    os._exit(1)
