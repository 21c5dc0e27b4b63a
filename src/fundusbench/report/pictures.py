"""Finding the images of a finished run."""

from pathlib import Path

import numpy as np

from fundusbench.data.arrays import Part, read_outputs
from fundusbench.data.images import Image
from fundusbench.report.layout import Row


class Pictures:
    """A part is named as in `drive/test`. A row's pictures are those of its first seed."""

    def __init__(self, inputs: dict[str, Path]) -> None:
        self.inputs = inputs

    def part(self, name: str) -> Part | None:
        dataset, _, part = name.partition("/")
        folder = self.inputs.get(f"data/{dataset}")
        return Part(folder / part) if folder and (folder / part).exists() else None

    def outputs(self, row: Row, part: str) -> Image:
        return read_outputs(self.inputs[f"{row.key}/enhanced"], part)

    def left_by(self, source: str, row: Row, name: str) -> Image | None:
        """An array that a task saved, if that task has run."""
        folder = self.inputs.get(f"{row.key}/{source}")
        return np.load(folder / f"{name}.npy", mmap_mode="r") if folder else None
