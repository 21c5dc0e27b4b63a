"""What an unfinished job has saved, and how its last attempt ended."""

import os
import re
from pathlib import Path

from fundusbench.runtime.checksums import Checksums
from fundusbench.runtime.models import Store
from fundusbench.runtime.recipes import Wanted
from fundusbench.training.progress import RESUMES, SavedProgress, progress_in

RESUBMITTED = "It has saved its progress, and is submitted again."
TAIL_BYTES = 2**16


def saved_progress(results: Path, name: str, model: Wanted | None) -> list[SavedProgress]:
    if model:  # another preset may have begun it
        checkpoints = Store(results, Checksums()).checkpoints()
        folders = [each.folder for each in checkpoints if model.accepts(each.recipe)]
    else:
        folders = sorted((results / "checkpoints" / name).glob("*/"))
    return [each for folder in folders for each in progress_in(folder)]


def log_of(results: Path, name: str) -> Path:
    return results / "logs" / f"{name}.log"


def last_lines(results: Path, name: str, count: int) -> list[str]:
    """Of a job's log, which may be long and still growing."""
    try:
        with log_of(results, name).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
            return log.read().decode(errors="replace").rstrip().splitlines()[-count:]
    except FileNotFoundError:
        return []


def last_error(results: Path, name: str) -> str:
    """One line, or nothing if the last attempt did not fail."""
    try:
        text = log_of(results, name).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""
    *earlier, error = re.split(rf"Error in {re.escape(str(results / name))}: ", text)
    if not earlier or RESUBMITTED in error or RESUMES in error:
        return ""
    lines = error.strip().splitlines() or [""]
    return lines[-1] if error.startswith("Traceback") else lines[0]
