"""Finding the image files in a folder, and naming them. Planning uses this, so it imports no NumPy."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

from fundusbench.errors import BenchError

EXTENSIONS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".gif")
LITTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini")


def walk(folder: Path, extensions: tuple[str, ...] = EXTENSIONS) -> list[str]:
    """The image files under `folder`, as sorted relative paths. Links are followed; litter is not."""
    if not folder.is_dir():
        raise BenchError(f"there is no folder {folder}")
    found, visited = [], set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not child.startswith(LITTER))
        prefix = "".join(f"{step}/" for step in Path(parent).relative_to(folder).parts)
        found += [
            prefix + name
            for name in names
            if name.lower().endswith(extensions) and not name.startswith(LITTER)
        ]
    return sorted(found)


def stem(file: str) -> str:
    """`file` without its extension, if that is an image's."""
    start, dot, extension = file.rpartition(".")
    return start if start and dot + extension.lower() in EXTENSIONS else file


def folded(name: str) -> str:
    """Names that some file systems cannot tell apart are the same here."""
    return unicodedata.normalize("NFC", name).casefold()


def find_images(folder: Path) -> dict[str, str]:
    """Files by id: the path without its extension, or with it where two files share a stem."""
    files = walk(folder)
    stems = Counter(folded(stem(file)) for file in files)
    found, taken = {}, set()
    for file in files:
        image = stem(file) if stems[folded(stem(file))] == 1 else file
        while folded(image) in taken:
            image += "_"
        taken.add(folded(image))
        found[image] = file
    return found
