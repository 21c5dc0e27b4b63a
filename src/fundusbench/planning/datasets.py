"""Finding and checking the data before any job starts."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from fundusbench.data.sources.catalogue import DataSet, Photographs, Vessels
from fundusbench.errors import BenchError
from fundusbench.planning.config import Config
from fundusbench.plugins.discovery import found
from fundusbench.util.files import fingerprint
from fundusbench.util.validation import read_yaml, unknown, validate

Kind = TypeVar("Kind", Photographs, Vessels)


def describe(config: Config, name: str, kind: type[Kind]) -> Kind:
    """The description `data/<name>.yaml`, with its folder as the config gives it."""
    known = found("data", ".yaml")
    for each in (name, *config.folders):
        if each not in known:
            raise BenchError(unknown("data set", each, known))
    description = validate(DataSet, read_yaml(known[name]), str(known[name]))  # type: ignore[arg-type, var-annotated]
    if not isinstance(description, kind):
        raise BenchError(f"{known[name]} must be of the kind `{kind.__name__.lower()}` to be used here")
    folder = ({"eyeq": config.eyeq, "drive": config.drive} | config.folders).get(name) or description.folder
    return description.model_copy(
        update={"folder": str(Path(folder).expanduser()), "label": description.label or name}
    )


def survey(config: Config, description: Photographs | Vessels) -> str:
    """Refuse data that cannot serve. Returns a fingerprint of its labels, and its files' sizes and dates."""
    try:
        entries = description.entries()
        good = [entry for entry in entries if entry.quality == "good"]
        if isinstance(description, Photographs):
            config.split.require(len(good), description.folder)
    except BenchError as error:
        raise BenchError(
            f"{description.label}: {str(error).rstrip('.')}. {description.help}".strip()
        ) from None
    files = (f"{description.folder}/{file}" for entry in good for file in entry.files)
    return fingerprint([[*vars(entry).values()] for entry in entries], stamps(files))


def stamps(files: Iterable[str]) -> list[tuple[int, int]]:
    def stamp(file: str) -> tuple[int, int]:
        try:
            status = os.stat(file)  # noqa: PTH116 (three times faster than through a Path)
        except OSError:  # such as a broken link, which the job that reads it will name
            return 0, 0
        return status.st_size, status.st_mtime_ns

    return [stamp(file) for file in files]
