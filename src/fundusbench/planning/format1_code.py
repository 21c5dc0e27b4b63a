"""The digests of code that format 1 recorded, which covered every module that a job imported.

`format1.txt` has a line for each module of version 0.1.0: its name, its digest, and the modules that it
imported. With it, an old digest can be computed for a user's plug-in, to see whether that has been edited.
"""

import ast
from functools import cache
from typing import Any

from fundusbench.runtime.source import bound_names, read_module
from fundusbench.util.files import fingerprint
from fundusbench.util.paths import PACKAGE, ROOT


@cache
def released_modules() -> dict[str, tuple[str, list[str]]]:
    lines = map(str.split, (PACKAGE / "planning/format1.txt").read_text().splitlines())
    return {
        f"fundusbench.{name}": (digest, [f"fundusbench.{each}" for each in imported])
        for name, digest, *imported in lines
    }


def old_digest(*modules: str, own_plugins: bool) -> str:
    """With `own_plugins`, the user's own files in `methods/` are taken as they are now."""
    digests, waiting, seen = {}, list(modules), set()
    for name in waiting:
        if name and name not in seen:
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            module = read_module(name) if own_plugins and name.startswith("fundusbench.methods.") else None
            if module and not (name in released_modules() and module.path.is_relative_to(ROOT)):
                digests[name] = fingerprint(tokens(module.tree))
                waiting += [full for _, full in module.imported]
            elif name in released_modules():
                digests[name], imported = released_modules()[name]
                waiting += imported
    return fingerprint(digests)


def tokens(node: Any) -> list[str]:
    match node:
        case list():
            return ["[", *(token for item in node for token in tokens(item)), "]"]
        case ast.Expr(ast.Constant(str())):
            return []
        case ast.Assign() | ast.AnnAssign() if bound_names(node) == ["META"]:
            return []
        case ast.JoinedStr(values):
            return tokens([value for value in values if getattr(value, "value", None) != ""])
        case ast.AST():
            fields = (
                (name, value) for name, value in ast.iter_fields(node) if value is not None and value != []
            )
            return [
                type(node).__name__,
                *(token for name, value in fields for token in [name, *tokens(value)]),
            ]
    return [repr(node)]
