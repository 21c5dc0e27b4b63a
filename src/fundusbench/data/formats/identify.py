"""Telling a file's format, by the signatures that Pillow and filetype know. Planning uses this."""

from pathlib import Path

import filetype
import PIL.Image

# The formats that can be read and written, under Pillow's names, and their extensions.
FORMATS = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "PPM": (".ppm", ".pgm"),
    "GIF": (".gif",),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2", ".j2k"),
    "DICOM": (".dcm", ".dicom"),
}
# Pictures that only their extension gives away. A raw file even passes for a TIFF of its own preview.
RAW = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2")
FOREIGN = dict.fromkeys(RAW, "camera raw") | {
    ".e2e": "Heidelberg E2E",
    ".exr": "OpenEXR",
    ".fda": "Topcon FDA",
    ".fds": "Topcon FDS",
    ".heif": "HEIF",
    ".jls": "JPEG-LS",
    ".jxl": "JPEG XL",
    ".tga": "Targa",
}


def is_dicom(path: Path) -> bool:
    return filetype.match(path, [filetype.get_type(ext="dcm")]) is not None


def format_of(path: Path) -> str | None:
    """A key of `FORMATS`, the name of a picture format that cannot be read, or None for any other file."""
    if is_dicom(path):  # first, because a DICOM file may begin with a TIFF's header
        return "DICOM"
    if foreign := FOREIGN.get(path.suffix.lower()):
        return foreign
    with path.open("rb") as file:
        start = file.read(16)
    PIL.Image.init()
    for name, (_, accepts) in PIL.Image.OPEN.items():
        if name in FORMATS and accepts and accepts(start):
            return name
    other = filetype.image_match(path)
    return other.extension.upper() if other else None


def format_named(path: Path) -> str | None:
    """The format that the extension stands for."""
    return next((name for name, endings in FORMATS.items() if path.suffix.lower() in endings), None)


def unsupported(name: str) -> str:
    return f"{name} files cannot be read: export it as PNG or TIFF"
