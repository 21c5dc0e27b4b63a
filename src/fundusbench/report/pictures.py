"""Finding the images of a finished run."""

from pathlib import Path

import numpy as np

from fundusbench.data.arrays import Part
from fundusbench.data.compressed import read_outputs
from fundusbench.data.images import Image
from fundusbench.report.figure_choice import enhanced_sets
from fundusbench.report.layout import Layout, Row


class Pictures:
    """A part is named as in `drive/test`. A row's pictures are those of its first seed."""

    def __init__(self, results: Path, layout: Layout) -> None:
        self.results, self.layout = results, layout
        # A folder of an earlier run may still lie there, so only what this one has measured counts.
        self.measured = {(row.key, each.source) for row, measures in layout.shown() for each in measures}
        self.enhanced = enhanced_sets(layout)

    def part(self, name: str) -> Part | None:
        test_set, _, part = name.partition("/")
        images = self.layout.test_sets.get(test_set)
        return Part(folder) if images and (folder := self.results / images.folder / part).exists() else None

    def witnesses(self, test_set: str) -> Part:
        """For each poor photograph of a real set, the second of its eye."""
        return Part(
            (self.results / self.layout.test_sets[test_set].folder).with_name("registration") / "witness"
        )

    def output(self, row: Row, name: str, index: int) -> Image | None:
        """Nothing, if this row was not run on that test set."""
        test_set, _, part = name.partition("/")
        if (row.key, test_set) not in self.enhanced:
            return None
        return read_outputs(self.results / row.key / "enhanced" / test_set, part)[index]

    def left_by(self, task: str, row: Row, name: str) -> Image | None:
        """An array that a task saved, if that task is part of this run. A pack holds none."""
        path = self.results / row.folder(row.key, source := f"tasks/{task}") / f"{name}.npy"
        return np.load(path, mmap_mode="r") if (row.key, source) in self.measured and path.exists() else None
