"""The before-and-after page of `fundusbench enhance`."""

import base64
import hashlib
import io
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np
import PIL.Image

from fundusbench.data.field import find_field
from fundusbench.data.images import Image, shrink
from fundusbench.errors import BenchError
from fundusbench.restore import CPU, small_view
from fundusbench.training.vessels import load_segmenter, predict
from fundusbench.util.files import replacing
from fundusbench.util.paths import PACKAGE

SEGMENTED, SHOWN = 256, 384
FEWEST_VESSELS = 0.01  # as a share of the field
MOST_CHANGE = 0.25
MOST_PICTURED = 300  # of the flagged photographs, and of the others: the page must stay small enough to open
# Pages of format 1 have no seal, and are known by the checksum of their fixed beginning.
UNSEALED_END, UNSEALED = (
    b"judge lesions on the original.</p>",
    "af92612a4d4a6deab716a8da20826460746f64073665a6dfd5a4e7357240edd4",
)
SEAL = b"\n<!-- fundusbench review, format 2, sha256 "


@dataclass(frozen=True)
class Case:
    name: str
    change: float
    flag: str
    pictures: tuple[str, ...]  # before and after, as JPEG in base64


class Review:
    def __init__(self) -> None:
        self.segmenter = load_segmenter(PACKAGE / "weights/vessels", CPU)
        self.flagged: list[Case] = []
        self.others: list[Case] = []

    def add(self, name: str, before: Image, after: Image) -> None:
        field = find_field(before)
        (old, mask), (new, _) = (small_view(image, field, SHOWN) for image in (before, after))
        inside = cv2.erode(shrink(mask, SEGMENTED), np.ones((9, 9), np.uint8)) == 255
        maps = predict(self.segmenter, [shrink(view, SEGMENTED) for view in (old, new)], CPU)
        seen, shown = ((likelihood > 0.5) & inside for likelihood in maps)
        change, flag = vessel_change(seen, shown), ""
        if seen.sum() <= FEWEST_VESSELS * inside.sum():
            flag = "No retina found: hardly any vessels are visible in the input"
        elif change > MOST_CHANGE:
            flag = "The vessel map changed much"
        cases = self.flagged if flag else self.others
        cases.append(Case(name, change, flag, (jpeg(old), jpeg(new)) if len(cases) < MOST_PICTURED else ()))

    def write(self, page: Path, failures: list[str]) -> None:
        template = jinja2.Template((PACKAGE / "cli/review.html").read_text(encoding="utf-8"), autoescape=True)
        flagged, others = (sorted(cases, key=lambda case: case.name) for cases in (self.flagged, self.others))
        text = template.render(flagged=flagged, others=others, failures=failures)
        check_page(page)  # again, as hours may have passed
        with replacing(page) as partial:
            partial.write_bytes(sealed(text.encode(errors="replace")))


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


def jpeg(image: Image) -> str:
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()
