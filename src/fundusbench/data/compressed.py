"""Image sets that no training reads, compressed without loss: a ZIP file of pictures for each array."""

import hashlib
import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import cast
from zipfile import ZipFile, ZipInfo

import numpy as np
import PIL.Image

from fundusbench.data.arrays import Part
from fundusbench.data.images import Image

OUTPUT = "output"
ENHANCER_READS = ("low", "mask")
AT_ONCE = 32  # entries are encoded in groups, so never while a method is being timed


class Archive:
    """Gives one image, a slice or each in turn, as an array would."""

    def __init__(self, folder: Path, name: str) -> None:
        self.file = ZipFile(folder / f"{name}.zip")
        self.members = self.file.infolist()

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Image]:
        return map(self.decoded, self.members)

    def __getitem__(self, index: int | slice) -> Image:
        if isinstance(index, slice):
            return np.stack([self.decoded(member) for member in self.members[index]])
        return self.decoded(self.members[index])

    def decoded(self, member: ZipInfo) -> Image:
        return np.array(PIL.Image.open(io.BytesIO(self.file.read(member)), formats=["WEBP", "PNG"]))

    def unpacked(self) -> Image:
        """One read-only array. A temporary file holds it, so a large set need not fit in memory."""
        with tempfile.TemporaryFile() as file:
            file.writelines(image.tobytes() for image in self)
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=(len(self), *self[0].shape))

    def checksum(self) -> str:
        """Of the pixels, since another version of the encoder may write other bytes."""
        digest = hashlib.sha256()
        for image in self:
            digest.update(image.tobytes())
        return digest.hexdigest()


class CompressedPart(Part):
    """A part at a larger size than is scored, of which only an enhancer reads slices."""

    def __getitem__(self, name: str) -> Image:
        if name not in self.arrays:
            self.arrays[name] = cast(Image, Archive(self.folder, name))
        return self.arrays[name]


def encoded(image: Image) -> tuple[str, bytes]:
    """A suffix and a file. WebP is a quarter smaller than PNG, but has no grey."""
    file, picture = io.BytesIO(), PIL.Image.fromarray(image)
    if image.ndim == 2:
        picture.save(file, "PNG", compress_level=1)
        return "png", file.getvalue()
    picture.save(file, "WEBP", lossless=True, method=1, quality=0)
    return "webp", file.getvalue()


def write_archives(folder: Path, count: int, entries: Iterable[Mapping[str, Image]], threads: int) -> None:
    """Append each of `count` entries to the archives named by its keys. Equal images give equal bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    archives: dict[str, ZipFile] = {}
    numbered = zip(range(count), entries, strict=True)
    images = ((name, number, image.copy()) for number, entry in numbered for name, image in entry.items())
    with ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
        while group := list(islice(images, AT_ONCE)):
            files = pool.map(encoded, (image for *_, image in group))
            for (name, number, _), (suffix, content) in zip(group, files, strict=True):
                if name not in archives:
                    archives[name] = stack.enter_context(ZipFile(folder / f"{name}.zip", "w"))
                archives[name].writestr(ZipInfo(f"{number}.{suffix}"), content)


def write_for_enhancer(
    folder: Path, count: int, entries: Iterable[Mapping[str, Image]], threads: int = 1
) -> None:
    """Store a `CompressedPart`."""
    write_archives(
        folder, count, ({name: each[name] for name in ENHANCER_READS} for each in entries), threads
    )


def write_outputs(folder: Path, part: Part, images: Iterable[Image], threads: int = 1) -> None:
    """Store what a method made of one part of a test set."""
    write_archives(folder / part.folder.name, len(part), ({OUTPUT: image} for image in images), threads)


def read_outputs(folder: Path, part: str) -> Archive:
    return Archive(folder / part, OUTPUT)


class Outputs(Mapping[str, Image]):
    """A method's outputs as arrays, by part. Each is unpacked when it is first asked for."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.folders = folders
        self.arrays: dict[str, Image] = {}

    def __len__(self) -> int:
        return len(self.folders)

    def __iter__(self) -> Iterator[str]:
        return iter(self.folders)

    def __getitem__(self, part: str) -> Image:
        if part not in self.arrays:
            self.arrays[part] = read_outputs(self.folders[part], part).unpacked()
        return self.arrays[part]
