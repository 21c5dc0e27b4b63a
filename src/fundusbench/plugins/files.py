"""The files that a plug-in reads: those that its `META` lists, and weights that its code or settings name."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import JsonValue

from fundusbench.errors import BenchError
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import Meta, MethodMeta
from fundusbench.runtime.digests import code_of
from fundusbench.runtime.released import located
from fundusbench.runtime.source import Module
from fundusbench.settings import Values

# Not every file that is named, because a plug-in may keep a log.
WEIGHTS_SUFFIXES = (
    *(".safetensors", ".pt", ".pth", ".ckpt", ".onnx", ".bin", ".h5", ".pkl", ".joblib"),
    *(".npy", ".npz", ".mat", ".json"),
)
WRITERS = ("save", "write", "dump", "to_json")
DEEPEST = 4


def files_of(plugin: Plugin[Meta], settings: Values) -> set[Path]:
    released = plugin.meta.released if isinstance(plugin.meta, MethodMeta) else None
    listed = filter(None, (released.weights, released.seen)) if released else ()
    return {located(name).resolve() for name in listed} | named_files(plugin, settings)


def named_files(plugin: Plugin[Meta], settings: Values) -> set[Path]:
    code = code_of(plugin.roots)
    texts = {*code.texts, *strings_in(dict(settings))}
    names = {text for text in texts if text.lower().endswith(WEIGHTS_SUFFIXES)}
    if not (names or plugin.meta.files):
        return set()
    names -= {text for module in code.plugins for text in written_by(module)}
    # The code may join a file's name to folders that other strings name.
    folders = {Path.cwd(), plugin.path.parent, *(module.path.parent for module in code.plugins)}
    for _ in range(DEEPEST):
        further = (folder / text for folder in folders for text in texts)
        folders |= {each.resolve() for each in further if os.path.isdir(each)}  # noqa: PTH112 (it never raises)

    def places(name: str) -> set[Path]:
        paths = (folder / os.path.expanduser(name) for folder in folders)  # noqa: PTH111
        return {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113

    for name in plugin.meta.files:
        if not places(name):
            raise BenchError(f"{plugin.path}: META lists the file {name}, and there is none")
    return {path for name in (*plugin.meta.files, *names) for path in places(name)}


@cache
def written_by(module: Module) -> set[str]:
    """The strings in calls that write, such as `torch.save` or `open(…, "a")`, and in the constants there."""
    texts = set()
    for call in (node for node in ast.walk(module.tree) if isinstance(node, ast.Call)):
        function = ast.unparse(call.func).rpartition(".")[2]
        modes = (
            each.value
            for each in (*call.args, *(each.value for each in call.keywords))
            if isinstance(each, ast.Constant)
        )
        if function.startswith(WRITERS) or (
            function == "open" and any(re.fullmatch("[wax][bt+]*", str(each)) for each in modes)
        ):
            names = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
            constants = [
                each
                for name in names
                for each in module.definitions.get(name, [])
                if isinstance(each, ast.Assign | ast.AnnAssign)
            ]
            nodes = (node for each in (call, *constants) for node in ast.walk(each))
            texts |= {
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            }
    return texts


def strings_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)
