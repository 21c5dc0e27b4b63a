"""A Snakemake that is killed leaves its folder locked. Each run holds a lease, so the next one can tell."""

import atexit
import shutil
import uuid
from pathlib import Path

from fundusbench.planning.plan import SCRATCH
from fundusbench.runtime.locks import is_locked, lease

RUNS = SCRATCH / "runs"
SNAKEMAKE_LOCKS = Path(".snakemake/locks")


def unlock_after_a_kill() -> None:
    (ours := RUNS.resolve() / uuid.uuid4().hex).mkdir(parents=True)
    (lock := lease(ours)).acquire()
    atexit.register(shutil.rmtree, ours, ignore_errors=True)
    atexit.register(lock.release)
    others = [folder for folder in RUNS.iterdir() if folder.name != ours.name]
    if others and not any(map(is_locked, others)):  # Snakemake's locks do not say whose they are
        for folder in (SNAKEMAKE_LOCKS, *others):
            shutil.rmtree(folder, ignore_errors=True)
