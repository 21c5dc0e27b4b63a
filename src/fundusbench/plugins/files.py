"""The files that a plug-in reads: those that its `META` lists, and weights that its code or settings name."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue

from fundusbench.errors import BenchError
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import Meta
from fundusbench.runtime.digests import code_of
from fundusbench.settings import Values

# Not every file that is named, because a plug-in may keep a log.
WEIGHTS_SUFFIXES = (
    *(".safetensors", ".pt", ".pth", ".ckpt", ".onnx", ".bin", ".h5", ".pkl", ".joblib"),
    *(".npy", ".npz", ".mat", ".json"),
)


def files_of(plugin: Plugin[Meta], settings: Values) -> set[Path]:
    texts = {*code_of(plugin.roots).texts, *strings_in(dict(settings))}
    homes = [Path(), plugin.path.parent]

    def places(name: str) -> set[Path]:
        # The code may join a file's name to a folder that another string names.
        folders = [*homes, *(home / text for home in homes for text in texts)]
        paths = (folder / os.path.expanduser(name) for folder in folders)  # noqa: PTH111 (it never raises)
        return {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113 (nor does this)

    for name in plugin.meta.files:
        if not places(name):
            raise BenchError(f"{plugin.path}: META lists the file {name}, and there is none")
    names = [*plugin.meta.files, *(text for text in texts if text.lower().endswith(WEIGHTS_SUFFIXES))]
    return {path for name in names for path in places(name)}


def strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
