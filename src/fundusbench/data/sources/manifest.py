"""A prepared data set: the list of its photographs, and the way to their crops."""

import gzip
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from fundusbench.data.arrays import streamed
from fundusbench.data.field import SIDE, crop, field_of_mask, find_field, read_cropped
from fundusbench.data.images import Image, read_image, read_mask, shrink
from fundusbench.data.sources.annotated import PACKED
from fundusbench.data.sources.copies import SKETCH, Sketches, sketch
from fundusbench.data.sources.inventory import LESIONS
from fundusbench.errors import BenchError
from fundusbench.util.files import read_rows

ManifestLine = dict[str, str]
SOURCE = ".source"  # holds the data's folder; hidden files are in no checksum, so the data may move
MAX_UNPACKED_MEGABYTES = 500
SKETCHES = "sketches.npy"  # of the rows in TRAINING, by which other data sets know their copies
TRAINING = ("train", "inputs", "targets", "validation", "poor_training")  # the parts that shape a model


def unpacking(read: Callable[[Path], Image], path: Path) -> Image:
    """`read(path)`, also for a file that gzip has compressed."""
    if path.suffix != PACKED:
        return read(path)
    limit = MAX_UNPACKED_MEGABYTES * 10**6
    with tempfile.TemporaryDirectory() as folder:
        unpacked = Path(folder, path.stem)
        try:
            with gzip.open(path) as packed:
                if unpacked.write_bytes(packed.read(limit + 1)) > limit:
                    raise BenchError(f"{path}: over the limit of {MAX_UNPACKED_MEGABYTES} MB when unpacked")
            return read(unpacked)
        except (OSError, EOFError, zlib.error) as error:
            raise BenchError(f"{path}: cannot be unpacked: {error}") from None
        except BenchError as error:
            raise BenchError(str(error).replace(str(unpacked), str(path))) from None


def read_labelled(folder: Path, row: ManifestLine) -> tuple[Image, Image, Image]:
    """A vessel set's photograph, label and mask, cropped alike at the photograph's own scale."""
    path = folder / row["file"]
    image = unpacking(read_image, path)
    given = {name: unpacking(read_mask, folder / row[name]) for name in ("label", "mask") if row[name]}
    for name, array in given.items():
        if array.shape != image.shape[:2]:
            raise BenchError(f"{folder / row[name]} is not the size of its photograph, {path}")
    try:
        field = field_of_mask(given["mask"]) if "mask" in given else find_field(image)
    except BenchError as error:
        raise BenchError(f"{folder / (row['mask'] or row['file'])}: {error}") from None
    side = field.square[2]
    mask = crop(given["mask"], field, side) if "mask" in given else field.mask(side)
    label = crop(given["label"], field, side)
    if not (label & mask).any():  # an empty map would match it perfectly
        raise BenchError(f"{folder / row['label']} marks no vessel in the field of view")
    return crop(image, field, side), label, mask


def read_pair(folder: Path, row: ManifestLine) -> tuple[Image, Image, Image]:
    """A pair's clean and poor crops and their mask, at 512 px. The clean picture shows where the field is."""
    path = folder / row["file"]
    clean, low = read_image(path), read_image(folder / row["low"])
    if low.shape != clean.shape:
        raise BenchError(f"{folder / row['low']} is not the size of its clean partner, {path}")
    try:
        field = find_field(clean)
    except BenchError as error:
        raise BenchError(f"{path}: {error}") from None
    mask = field.mask(SIDE)
    return crop(clean, field) & mask[..., None], crop(low, field) & mask[..., None], mask


def read_lesions(folder: Path, row: ManifestLine, size: int) -> Image:
    """The masks of a photograph's lesions, cropped as it is, with a channel for each of `LESIONS`."""
    path = folder / row["file"]
    image = read_image(path)
    field, masks = find_field(image), np.zeros((size, size, len(LESIONS)), np.uint8)
    for channel, kind in enumerate(LESIONS):
        if row[kind]:
            mask = read_mask(folder / row[kind])
            if mask.shape != image.shape[:2]:
                raise BenchError(f"{folder / row[kind]} is not the size of its photograph, {path}")
            masks[..., channel] = shrink_label(crop(mask, field, field.square[2]), size)
    return masks


def read_entry(folder: Path, row: ManifestLine) -> tuple[Image, Image, Image | None]:
    """The crop and its mask at 512 px, and the label, if there is one, at its own scale."""
    if row.get("low"):
        clean, _, mask = read_pair(folder, row)
        return clean, mask, None
    if not row["label"]:
        return *read_cropped(folder / row["file"]), None
    image, label, mask = read_labelled(folder, row)
    mask = shrink_label(mask, SIDE)
    return shrink(image, SIDE) & mask[..., None], mask, label


def read_sketches(folder: Path, row: ManifestLine) -> Sketches:
    """The sketch of a photograph, or those of a pair."""
    *images, mask = read_pair(folder, row) if row["low"] else read_entry(folder, row)[:2]
    return np.concatenate([sketch(image, mask) for image in images])


def shrink_label(label: Image, size: int) -> Image:
    """A pixel is set if at least half of its area was."""
    return (cv2.resize(label, (size, size), interpolation=cv2.INTER_AREA) > 127).astype(np.uint8) * 255


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = [{"low": ""} | row for row in read_rows(folder / "manifest.csv")]  # format 1 has no `low`
        self.source = Path((folder / SOURCE).read_text(encoding="utf-8"))

    def part(self, name: str, quality: str = "any") -> list[ManifestLine]:
        """`quality` may be good, or poor for the usable and reject photographs."""
        rows = [row for row in self.rows if row["part"] == name]
        return [row for row in rows if quality == "any" or (row["quality"] == "good") == (quality == "good")]

    def training(self) -> list[ManifestLine]:
        return [row for row in self.rows if row["part"] in TRAINING]

    def training_sketches(self, threads: int) -> Sketches:
        if (self.folder / SKETCHES).exists():
            return np.load(self.folder / SKETCHES)
        made = streamed(lambda row: read_sketches(self.source, row)[0], self.training(), threads)  # format 1
        return np.array(list(made), SKETCH)

    def read(self, row: ManifestLine) -> tuple[Image, Image, Image | None]:
        return read_entry(self.source, row)

    def read_lesions(self, row: ManifestLine, size: int) -> Image:
        return read_lesions(self.source, row, size)

    def read_low(self, row: ManifestLine) -> Image:
        """A ready-made pair's poor picture, cropped and masked as `read` gives its clean partner."""
        return read_pair(self.source, row)[1]
