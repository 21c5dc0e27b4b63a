"""Data sets of the kind `pairs`: poor photographs that come with their clean partners."""

from pathlib import Path
from typing import Literal

from fundusbench.data.listing import find_images, folded
from fundusbench.data.sources.description import Description, left_over
from fundusbench.data.sources.inventory import Entry, Inventory
from fundusbench.data.sources.patients import join_patients
from fundusbench.errors import BenchError


class Pairs(Description):
    """Two sub-folders, whose files are paired by stem. All pairs are for testing."""

    kind: Literal["pairs"]
    low: str = "low"
    clean: str = "clean"

    def inventory(self) -> Inventory:
        files, low, clean = self.all_files(), self.side(self.low), self.side(self.clean)
        if Path(self.low) == Path(self.clean):
            raise BenchError(f"`low` and `clean` are both {self.low}")
        if alone := sorted((low | clean)[name][1] for name in low.keys() ^ clean.keys()):
            raise BenchError(
                f"{self.folder} has {len(alone):,} without a partner of the same name: {', '.join(alone[:5])}"
            )
        if not clean:
            raise BenchError(f"{Path(self.folder, self.clean)} has no images")
        entries = [
            Entry(image, file, self.patient_of(image), "test", low=low[name][1])
            for name, (image, file) in clean.items()
        ]
        entries, joined = join_patients(entries, named=bool(self.patient))
        unused = left_over("files that belong to no pair", files, entries)
        return Inventory(entries, len(files), unused=unused, joined=joined)

    def side(self, name: str) -> dict[str, tuple[str, str]]:
        """The id and the file of each image in a sub-folder."""
        images = find_images(Path(self.folder, name))
        return {folded(image): (image, Path(name, file).as_posix()) for image, file in images.items()}
