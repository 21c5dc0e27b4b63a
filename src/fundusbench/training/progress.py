"""How far a checkpoint has come. It lies beside the checkpoint, and reading it needs no torch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from fundusbench.util.files import replacing

PROGRESS = "progress.json"
RESUMES = "the same command resumes there"  # ends the message of a training that was asked to stop


class SavedProgress(BaseModel):
    format: int = 1
    step: int
    stop: int
    seconds: float  # of training so far, with any first phase
    seconds_left: float  # at the pace of the latest attempt

    def save(self, folder: Path) -> None:
        with replacing(folder / PROGRESS) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")


def progress_in(folder: Path) -> Iterator[SavedProgress]:
    """A job that trains several networks has a sub-folder for each."""
    for path in (folder / PROGRESS, *sorted(folder.glob(f"*/{PROGRESS}"))):
        with suppress(OSError, ValueError):
            yield SavedProgress.model_validate_json(path.read_bytes())
