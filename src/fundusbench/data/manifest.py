"""A prepared data set: the list of its photographs, and the way to their crops."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fundusbench.data.field import SIDE, crop, field_of_mask, find_field, read_cropped
from fundusbench.data.images import Image, read_image, read_mask
from fundusbench.errors import BenchError
from fundusbench.files import read_rows

Row = dict[str, str]
SOURCE = ".source"  # holds the data's folder; hidden files are in no checksum, so the data may move


class Cropped(NamedTuple):
    image: Image
    mask: Image
    label: Image | None = None  # cropped alike, at the photograph's own scale
    label_mask: Image | None = None  # the field of view at that scale


def read_entry(folder: Path, row: Row) -> Cropped:
    path = folder / row["file"]
    if not row["label"]:
        return Cropped(*read_cropped(path))
    image = read_image(path)
    given = {name: read_mask(folder / row[name]) for name in ("label", "mask") if row[name]}
    for name, array in given.items():
        if array.shape != image.shape[:2]:
            raise BenchError(f"{folder / row[name]} is not the size of its photograph, {path}")
    field = field_of_mask(given["mask"]) if "mask" in given else find_field(image)
    side = field.square[2]
    native = crop(given["mask"], field, side) if "mask" in given else field.mask(side)
    mask = shrink_label(native, SIDE)
    return Cropped(crop(image, field) & mask[..., None], mask, crop(given["label"], field, side), native)


def shrink_label(label: Image, size: int) -> Image:
    """A pixel is set if at least half of its area was."""
    return (cv2.resize(label, (size, size), interpolation=cv2.INTER_AREA) > 127).astype(np.uint8) * 255


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.rows = read_rows(folder / "manifest.csv")
        self.source = Path((folder / SOURCE).read_text(encoding="utf-8"))

    def part(self, name: str) -> list[Row]:
        return [row for row in self.rows if row["part"] == name]

    def read(self, row: Row) -> Cropped:
        return read_entry(self.source, row)
