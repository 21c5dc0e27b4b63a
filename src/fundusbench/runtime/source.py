"""Reading the project's modules without importing them. Each file is read once in a process."""

import ast
import typing
from functools import cache
from pathlib import Path
from typing import Any

import pydantic

from fundusbench.errors import BenchError
from fundusbench.util.files import fingerprint
from fundusbench.util.paths import PACKAGE, search_path


@cache
def locate(module: str) -> Path | None:
    """The file of one of the project's modules or plug-ins. Libraries and packages have none."""
    top, *rest = module.split(".")
    if top != "fundusbench" or not rest:
        return None
    folders = [PACKAGE]
    if rest[0] in ("methods", "eval") and len(rest) > 1:
        folders = search_path(rest.pop(0))
    stems = [folder.joinpath(*rest) for folder in folders]
    candidates = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((path for path in candidates if path.is_file()), None)


@cache
def parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path)
    except (SyntaxError, ValueError) as error:
        raise BenchError(f"{path}, line {getattr(error, 'lineno', 1)}: {error.args[0]}") from None


@cache
def imports(tree: ast.Module, package: str) -> list[tuple[str, str]]:
    """For each import, at any depth: the name that it binds, and the full name of what it imports."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(alias.asname or alias.name, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            origin = ".".join(start + ([node.module] if node.module else []))
            found += [(alias.asname or alias.name, f"{origin}.{alias.name}") for alias in node.names]
    return found


def package_of(module: str, path: Path) -> str:
    return module if path.name == "__init__.py" else module.rpartition(".")[0]


def assignment(node: ast.stmt, name: str) -> ast.expr | None:
    """The value, if `node` assigns one to `name`."""
    match node:
        case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
            return value if target == name else None
    return None


def spell(node: Any, tokens: list[str]) -> None:
    """What code does, without comments, docstrings or `META`. Unlike `ast.dump`, alike in all Pythons."""
    match node:
        case list():
            tokens.append("[")
            for item in node:
                spell(item, tokens)
            tokens.append("]")
        case ast.Expr(ast.Constant(str())):
            pass
        case ast.stmt() if assignment(node, "META"):
            pass
        case ast.JoinedStr(values):  # some versions pad an f-string with empty strings
            spell([value for value in values if getattr(value, "value", None) != ""], tokens)
        case ast.AST():
            tokens.append(type(node).__name__)
            for name, value in ast.iter_fields(node):
                if value is not None and value != []:
                    tokens.append(name)
                    spell(value, tokens)
        case _:
            tokens.append(repr(node))


@cache
def tree_digest(tree: ast.Module) -> str:
    tokens: list[str] = []
    spell(tree, tokens)
    return fingerprint(tokens)


@cache
def reached(*modules: str) -> dict[str, ast.Module | None]:
    """All that `modules` import, directly or through the project's files, and the trees of those files."""
    trees: dict[str, ast.Module | None] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module and module not in trees:
            trees[module] = None
            waiting.append(module.rpartition(".")[0])
            if path := locate(module):
                trees[module] = tree = parse(path)
                waiting += [name for _, name in imports(tree, package_of(module, path))]
    return trees


@cache
def code_digest(*modules: str) -> str:
    """Changes when any of the project's code does that `modules` reach."""
    return fingerprint({module: tree_digest(tree) for module, tree in reached(*modules).items() if tree})


def read_literal(path: Path, name: str) -> tuple[Any, int]:
    """The value of a top-level constant, and its line."""
    for node in parse(path).body:
        if value := assignment(node, name):
            try:
                return ast.literal_eval(value), node.lineno
            except (ValueError, TypeError):
                raise BenchError(
                    f"{path}, line {node.lineno}: {name} must be made of literals only"
                ) from None
    raise BenchError(f"{path}, line 1: there is no {name} = {{...}}")


def defines(module: str, name: str) -> bool:
    """Whether `name` is a class, function or import at the top level of `module`."""
    path = locate(module)
    return path is not None and any(
        getattr(node, "name", None) == name
        or assignment(node, name)
        or any((alias.asname or alias.name) == name for alias in getattr(node, "names", []))
        for node in parse(path).body
    )


@cache
def read_model(module: str, name: str) -> type[pydantic.BaseModel]:
    """Build the pydantic class `name` of `module`, and its bases, without running anything else there."""
    path = locate(module)
    if path is None:
        raise BenchError(f"{module}.{name} is not one of the project's settings classes")
    tree = parse(path)
    imported = dict(imports(tree, package_of(module, path)))

    def resolve(dotted: str) -> Any:
        first, dot, rest = dotted.partition(".")
        origin, _, last = (imported.get(first, f"{module}.{first}") + dot + rest).rpartition(".")
        library = {"pydantic": pydantic, "typing": typing}.get(origin)
        return getattr(library, last) if library else read_model(origin, last)

    node = next((each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == name), None)
    if node is None:
        if name not in imported:
            raise BenchError(f"{path}, line 1: there is no class {name}")
        return resolve(name)
    scope = {
        bound: resolve(bound) for bound, full in imported.items() if full.startswith(("pydantic.", "typing."))
    }
    scope |= {"__name__": __name__, "pydantic": pydantic, "typing": typing}
    try:
        scope["bases"] = [resolve(ast.unparse(base)) for base in node.bases]
        body = "\n".join(f"    {line}" for each in node.body for line in ast.unparse(each).splitlines())
        exec(f"class {name}(*bases):\n{body}", scope)
    except Exception as error:
        raise BenchError(
            f"{path}, line {node.lineno}: {error}. {name} may use only literals, and names from typing and "
            "pydantic, and must extend a class from fundusbench.settings."
        ) from None
    return scope[name]
