"""What planning needs to know about a method that is run as a command."""

import shlex
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.planning.config import External

SOURCE_SUFFIXES = {".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini"}


def watched_files(name: str, method: External) -> list[Path]:
    """Its environment file, the files that its commands name, and the source files under `watch`."""
    try:
        words = shlex.split(f"{method.train or ''} {method.enhance}")
    except ValueError as error:
        raise BenchError(f"external.{name}: {error} in a command") from None
    files = {Path(word) for word in words if len(word) < 255 and Path(word).is_file()}
    for path in map(Path, [*method.watch, *([method.conda] if method.conda else [])]):
        if not path.exists():
            raise BenchError(f"external.{name}: there is no {path}")
        files |= {path} if path.is_file() else {f for f in path.rglob("*") if f.suffix in SOURCE_SUFFIXES}
    return sorted(files)
