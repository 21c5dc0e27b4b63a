"""Finding the images of a finished run."""

from pathlib import Path

import numpy as np

from fundusbench.data.arrays import Part, read_outputs
from fundusbench.data.images import Image
from fundusbench.report.layout import Layout, Row


class Pictures:
    """A part is named as in `drive/test`. A row's pictures are those of its first seed."""

    def __init__(self, results: Path, layout: Layout) -> None:
        self.results, self.layout = results, layout

    def part(self, name: str) -> Part | None:
        test_set, _, part = name.partition("/")
        images = self.layout.test_sets.get(test_set)
        return Part(folder) if images and (folder := self.results / images.folder / part).exists() else None

    def outputs(self, row: Row, name: str) -> Image:
        test_set, _, part = name.partition("/")
        return read_outputs(self.results / row.key / "enhanced" / test_set, part)

    def left_by(self, task: str, row: Row, name: str) -> Image | None:
        """An array that a task saved, if that task is part of this run."""
        if any(measure.source == f"tasks/{task}" for measure in self.layout.measures):
            return np.load(self.results / row.key / "tasks" / task / f"{name}.npy", mmap_mode="r")
        return None
