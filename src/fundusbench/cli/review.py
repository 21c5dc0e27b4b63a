"""The before-and-after page of `fundusbench enhance`.

It holds a record of each photograph, and previews of the first few. To zoom, it loads the files themselves.
"""

import base64
import bisect
import hashlib
import io
import os
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Lock
from urllib.parse import quote

import cv2
import jinja2
import numpy as np
import PIL.Image

from fundusbench.cli.folders import Failures
from fundusbench.data.formats.identify import format_of
from fundusbench.data.images import Image, read_image, write_png
from fundusbench.errors import BenchError
from fundusbench.restoring.photograph import Photograph, small_view
from fundusbench.restoring.retina import vessels
from fundusbench.restoring.view import SIDE
from fundusbench.util.files import replacing
from fundusbench.util.paths import PACKAGE

FEWEST_VESSELS = 0.01  # as a share of the field
MOST_CHANGE = 0.25
PREVIEW, MOST_PREVIEWS = 320, 300  # the page must stay small enough to open quickly
BROWSERS_SHOW = ("JPEG", "PNG", "WEBP", "BMP")
COPIES = ".fundusbench-copies"  # among the results. It is hidden, so that no command takes them for inputs.
# Pages of format 1 have no seal, and are known by the checksum of their fixed beginning.
UNSEALED_END, UNSEALED = (
    b"judge lesions on the original.</p>",
    "af92612a4d4a6deab716a8da20826460746f64073665a6dfd5a4e7357240edd4",
)
SEAL = b"\n<!-- fundusbench review, format 2, sha256 "


@dataclass(frozen=True)
class Setting:
    inputs: Path
    results: Path
    weights: Path | None  # or the shipped ones
    checksum: str


@dataclass(frozen=True)
class Case:
    name: str
    size: tuple[int, int]  # width and height
    change: float  # the mean over the field, in grey levels
    vessel_change: float
    flags: list[str]
    files: list[str]  # before and after, as addresses relative to the page
    previews: list[str]  # the same, as JPEG in base64


class Review:
    def __init__(self, page: Path, setting: Setting) -> None:
        self.page, self.setting, self.lock = page, setting, Lock()
        self.cases: list[Case] = []  # the most changed first

    def add(self, source: Path, target: Path, photograph: Photograph, flags: list[str]) -> None:
        """The result is read from its file, so that one made now and one found there get the same flags."""
        before, after = photograph.image, read_image(target, bits=16)
        old, new = photograph.view, small_view(after, photograph.field, SIDE)
        seen, shown = vessels(old), vessels(new)
        moved = vessel_change(seen, shown)
        if seen.sum() <= FEWEST_VESSELS * old.interior(4).sum():
            flags = [*flags, "Hardly any vessels are visible in the input"]
        elif moved > MOST_CHANGE:
            flags = [*flags, "The vessel map changed much"]
        self.insert(
            Case(
                name=str(target.relative_to(self.setting.results)),
                size=photograph.field.frame,
                change=round(float(np.mean(cv2.mean(cv2.absdiff(old.image, new.image), old.mask)[:3])), 2),
                vessel_change=round(moved, 3),
                flags=flags,
                files=[self.address(source, before), self.address(target, after)],
                previews=[preview(before), preview(after)],
            )
        )

    def insert(self, case: Case) -> None:
        with self.lock:
            bisect.insort(self.cases, case, key=lambda each: (-each.change, each.name))
            for place in range(MOST_PREVIEWS, len(self.cases)):
                if self.cases[place].previews:
                    self.cases[place] = replace(self.cases[place], previews=[])
                    break

    def address(self, path: Path, image: Image) -> str:
        """Where the page finds this file, or a copy of its pixels if a browser would not show them."""
        if not shows_as_read(path):
            name = hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:32]
            if not (path := self.setting.results / COPIES / f"{name}.png").exists():
                write_png(path, image)
        return quote(os.fsencode(os.path.relpath(path.resolve(), self.page.parent.resolve())))

    def write(self, failures: Failures) -> None:
        template = jinja2.Template((PACKAGE / "cli/review.html").read_text(encoding="utf-8"), autoescape=True)
        text = template.render(
            setting=self.setting, cases=[asdict(case) for case in self.cases], failures=failures
        )
        check_page(self.page)  # again, as hours may have passed
        with replacing(self.page) as partial:
            partial.write_bytes(sealed(text.encode(errors="replace")))


def shows_as_read(path: Path) -> bool:
    """Browsers know few formats, not the depth of a 16-bit file, and only a JPEG's orientation for sure."""
    if (name := format_of(path)) not in BROWSERS_SHOW:
        return False
    with warnings.catch_warnings(action="ignore"), PIL.Image.open(path) as picture:
        if picture.mode not in ("RGB", "L") or (name == "PNG" and ";16" in str(picture.tile[0].args)):
            return False
        return name == "JPEG" or "exif" not in picture.info


def sealed(content: bytes) -> bytes:
    """With its checksum at the end, by which a later call knows that nobody else wrote or edited it."""
    return content + SEAL + hashlib.sha256(content).hexdigest().encode() + b" -->\n"


def check_page(page: Path) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise BenchError(f"--page is {page}: give a file such as review.html")
    if os.path.lexists(page) and not (page.is_file() and is_replaceable(page.read_bytes())):
        raise BenchError(f"--page is {page}, which this command did not write: move it, or give another name")


def is_replaceable(content: bytes) -> bool:
    beginning = content.partition(UNSEALED_END)[0]
    return (
        content in (b"", sealed(content.rpartition(SEAL)[0]))
        or hashlib.sha256(beginning).hexdigest() == UNSEALED
    )


def vessel_change(seen: np.ndarray, shown: np.ndarray) -> float:
    """The share of both maps' vessel pixels that lie more than a pixel from any in the other."""
    near_seen, near_shown = (cv2.dilate(each.astype(np.uint8), np.ones((3, 3))) > 0 for each in (seen, shown))
    return float(((seen & ~near_shown).sum() + (shown & ~near_seen).sum()) / max(seen.sum() + shown.sum(), 1))


def preview(image: Image) -> str:
    picture = PIL.Image.fromarray(image)
    picture.thumbnail((PREVIEW, PREVIEW))
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()
