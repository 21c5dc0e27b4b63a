"""Reading the project's modules without importing them. Each file is read once in a process."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.util.moved import present_name
from fundusbench.util.paths import PACKAGE, search_path

PLUGIN_FOLDERS = ("methods", "eval")


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    path: Path
    tree: ast.Module

    @property
    def is_plugin(self) -> bool:
        return is_plugin(self.name)

    @cached_property
    def definitions(self) -> dict[str, list[ast.stmt]]:
        """The classes, functions and constants at the top level, with the statements that bind each."""
        found: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in self.tree.body:
            for name in bound_names(statement):
                found[name].append(statement)
        return dict(found)

    @cached_property
    def imported(self) -> list[tuple[ast.alias, str]]:
        """Each import, at any depth, with the full name of what it imports."""
        package = self.name if self.path.name == "__init__.py" else self.name.rpartition(".")[0]
        found: list[tuple[ast.alias, str]] = []
        for node in statements(self.tree):
            if isinstance(node, ast.Import):
                found += [(alias, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = [package.rsplit(".", node.level - 1)[0]] if node.level else []
                origin = ".".join(start + ([node.module] if node.module else []))
                found += [(alias, f"{origin}.{alias.name}") for alias in node.names]
        return found

    @cached_property
    def imports(self) -> dict[str, str]:
        """What each imported name stands for."""
        found: dict[str, str] = {}
        for alias, full in self.imported:
            if alias.name == "*":
                origin = read_module(present_name(full.removesuffix(".*")))
                names = [*origin.definitions, *origin.imports] if origin and origin is not self else []
                found |= {name: full.replace("*", name) for name in names}
            elif alias.asname or "." not in alias.name:
                found[alias.asname or alias.name] = full
            else:  # `import a.b` binds `a`
                found[alias.name.partition(".")[0]] = full.partition(".")[0]
        return found

    def binds(self, name: str) -> bool:
        return name in self.definitions or name in self.imports


def is_plugin(module: str) -> bool:
    """Or a plug-in's helper."""
    return module.startswith(tuple(f"fundusbench.{folder}." for folder in PLUGIN_FOLDERS))


def statements(node: ast.AST) -> list[ast.AST]:
    """Like `ast.walk`, but without the expressions, which are most of a tree."""
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return [node, *(each for child in children for each in statements(child))]


def bound_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
            return [name]
        case ast.AnnAssign(ast.Name(name)) | ast.AugAssign(ast.Name(name)) | ast.TypeAlias(ast.Name(name)):
            return [name]
        case ast.Assign([ast.Tuple(targets)]) if all(isinstance(each, ast.Name) for each in targets):
            return [ast.unparse(each) for each in targets]
    return []


def locate(module: str) -> Path | None:
    """The file of one of the project's modules or plug-ins. Libraries have none."""
    top, *rest = module.split(".")
    if top != "fundusbench" or not rest:
        return None
    folders = search_path(rest.pop(0)) if rest[0] in PLUGIN_FOLDERS and len(rest) > 1 else [PACKAGE]
    stems = [folder.joinpath(*rest) for folder in folders]
    candidates = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((path for path in candidates if path.is_file()), None)


def read_module(name: str) -> Module | None:
    return (read_plugin if is_plugin(name) else read_library)(name)


def parse(name: str) -> Module | None:
    if not (path := locate(name)):
        return None
    try:
        return Module(name, path, ast.parse(path.read_bytes(), path))
    except (SyntaxError, ValueError) as error:
        raise BenchError(f"{path}, line {getattr(error, 'lineno', 1)}: {error.args[0]}") from None


read_plugin, read_library = cache(parse), cache(parse)


@cache
def resolve(dotted: str) -> tuple[Module | None, tuple[str, ...]]:
    """The module where a full name is defined, and the rest of the name. A library's has no module."""
    steps = tuple(present_name(dotted).split("."))
    if steps[0] != "fundusbench":
        return None, steps
    for length in range(len(steps), 1, -1):
        if module := read_module(".".join(steps[:length])):
            rest = steps[length:]
            if rest and rest[0] not in module.definitions and rest[0] in module.imports:
                further = ".".join([module.imports[rest[0]], *rest[1:]])
                return resolve(further) if further != dotted else (module, rest)
            return module, rest
    return None, steps


def forget_plugins() -> None:
    """Read them anew, after an edit or a change of working folder."""
    read_plugin.cache_clear()
    resolve.cache_clear()
