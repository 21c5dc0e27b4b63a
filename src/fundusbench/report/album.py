"""The pictures that the page embeds: each once, and together within a limit."""

import base64
import hashlib
import io
from typing import NamedTuple

import numpy as np
import PIL.Image

from fundusbench.data.images import Image
from fundusbench.scoring.fidelity import psnr

MOST_BYTES = 20_000_000  # of the photographs, as text in the page
SAMPLE = 12  # so many are encoded to foresee the size of all
QUALITIES = (None, 95, 90, 85)  # None is lossless. Below the last, JPEG begins to take the finest vessels.


class Encoded(NamedTuple):
    urls: list[str]
    note: str  # on what was lost


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def encode(image: Image, quality: int | None) -> bytes:
    file, picture = io.BytesIO(), PIL.Image.fromarray(image)
    if quality:
        picture.save(file, "JPEG", quality=quality, subsampling=0, optimize=True)
    else:
        picture.save(file, "WEBP", lossless=True, method=1, quality=20)
    return file.getvalue()


class Album:
    def __init__(self) -> None:
        self.images: list[Image] = []
        self.places: dict[bytes, int] = {}

    def add(self, image: Image) -> int:
        """Its place. An RGBA image is an overlay, and always stays exact."""
        place = self.places.setdefault(hashlib.sha256(image.tobytes()).digest(), len(self.images))
        if place == len(self.images):
            self.images.append(image)
        return place

    def encoded(self) -> Encoded:
        photographs = [image for image in self.images if image.shape[2] == 3]
        sample = photographs[:: len(photographs) // SAMPLE + 1]
        for quality in QUALITIES:
            files = [encode(image, quality) for image in sample]
            if 4 / 3 * sum(map(len, files)) * len(photographs) <= MOST_BYTES * len(sample):
                break

        def url(image: Image) -> str:
            if quality and image.shape[2] == 3:
                return data_url(encode(image, quality), "image/jpeg")
            return data_url(encode(image, None), "image/webp")

        note = "These are the very pixels that were scored."
        if quality:
            decoded = (np.asarray(PIL.Image.open(io.BytesIO(file))) for file in files)
            note = (
                f"To keep this page small, the pictures are JPEG of quality {quality}, with a PSNR of about "
                f"{np.mean([*map(psnr, decoded, sample)]):.0f} dB. Scores and marks come from the exact "
                "pixels, which the command “fundusbench outputs” writes."
            )
        return Encoded([*map(url, self.images)], note)
