"""Finding the image files in a folder, and naming them. Planning uses this, so it imports no NumPy."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from fundusbench.data.formats.identify import FORMATS, is_dicom
from fundusbench.errors import BenchError

EXTENSIONS = tuple(extension for extensions in FORMATS.values() for extension in extensions)
LITTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini", "DICOMDIR")


def walk(
    folder: Path, extensions: tuple[str, ...] | None = None, onerror: Callable[[OSError], None] | None = None
) -> list[str]:
    """The image files under `folder`, or those with `extensions`, as sorted relative paths.

    Links are followed; litter is not. `onerror` is told of each folder that cannot be listed.
    """
    if not folder.is_dir():
        raise BenchError(f"there is no folder {folder}")
    found, visited = [], set()
    for parent, children, names in os.walk(folder, onerror=onerror, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not child.startswith(LITTER))
        prefix = "".join(f"{step}/" for step in Path(parent).relative_to(folder).parts)
        found += [
            prefix + name
            for name in names
            if not name.startswith(LITTER)
            and (_is_image(parent, name) if extensions is None else name.lower().endswith(extensions))
        ]
    return sorted(found)


def _is_image(parent: str, name: str) -> bool:
    """DICOM files often have no extension, or a dotted identifier for a name."""
    if name.lower().endswith(EXTENSIONS):
        return True
    try:
        return (path := Path(parent, name)).is_file() and is_dicom(path)
    except OSError:
        return False


def stem(file: str) -> str:
    """`file` without its extension, if that is an image's."""
    start, dot, extension = file.rpartition(".")
    return start if start and dot + extension.lower() in EXTENSIONS else file


def folded(name: str) -> str:
    """Names that some file systems cannot tell apart are the same here."""
    return unicodedata.normalize("NFC", name).casefold()


def find_images(folder: Path) -> dict[str, str]:
    return by_id(walk(folder))


def by_id(files: list[str]) -> dict[str, str]:
    """A file's id is its path without its extension, or with it where two files share a stem."""
    stems = Counter(folded(stem(file)) for file in files)
    found, taken = {}, set()
    for file in files:
        image = stem(file) if stems[folded(stem(file))] == 1 else file
        while folded(image) in taken:
            image += "_"
        taken.add(folded(image))
        found[image] = file
    return found
