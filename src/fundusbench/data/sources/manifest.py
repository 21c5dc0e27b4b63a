"""A prepared data set: the list of its photographs, and the way to their crops."""

from pathlib import Path

import cv2
import numpy as np

from fundusbench.data.field import SIDE, crop, field_of_mask, find_field, read_cropped
from fundusbench.data.images import Image, read_image, read_mask, shrink
from fundusbench.errors import BenchError
from fundusbench.util.files import read_rows

Row = dict[str, str]
SOURCE = ".source"  # holds the data's folder; hidden files are in no checksum, so the data may move


def read_labelled(folder: Path, row: Row) -> tuple[Image, Image, Image]:
    """A vessel set's photograph, label and mask, cropped alike at the photograph's own scale."""
    path = folder / row["file"]
    image = read_image(path)
    given = {name: read_mask(folder / row[name]) for name in ("label", "mask") if row[name]}
    for name, array in given.items():
        if array.shape != image.shape[:2]:
            raise BenchError(f"{folder / row[name]} is not the size of its photograph, {path}")
    try:
        field = field_of_mask(given["mask"]) if "mask" in given else find_field(image)
    except BenchError as error:
        raise BenchError(f"{folder / (row['mask'] or row['file'])}: {error}") from None
    side = field.square[2]
    mask = crop(given["mask"], field, side) if "mask" in given else field.mask(side)
    return crop(image, field, side), crop(given["label"], field, side), mask


def read_entry(folder: Path, row: Row) -> tuple[Image, Image, Image | None]:
    """The crop and its mask at 512 px, and the label, if there is one, at its own scale."""
    if not row["label"]:
        return *read_cropped(folder / row["file"]), None
    image, label, mask = read_labelled(folder, row)
    mask = shrink_label(mask, SIDE)
    return shrink(image, SIDE) & mask[..., None], mask, label


def shrink_label(label: Image, size: int) -> Image:
    """A pixel is set if at least half of its area was."""
    return (cv2.resize(label, (size, size), interpolation=cv2.INTER_AREA) > 127).astype(np.uint8) * 255


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.rows = read_rows(folder / "manifest.csv")
        self.source = Path((folder / SOURCE).read_text(encoding="utf-8"))

    def part(self, name: str) -> list[Row]:
        return [row for row in self.rows if row["part"] == name]

    def read(self, row: Row) -> tuple[Image, Image, Image | None]:
        return read_entry(self.source, row)
