"""Digests of what code does.

A digest covers some definitions and all that they use, by name and in any of the project's files. It leaves
out what cannot change a result: comments, messages, logs, unused code, and where a definition stands.
"""

import ast
import sys
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fundusbench.runtime.source import Module, bound_names, resolve
from fundusbench.util.files import fingerprint

ON_IMPORT = "(on import)"  # stands for a module's statements that define nothing
WHOLE = "(whole)"  # and for all of a module that is used as a value
PRINTERS = ("print", "logging.", "warnings.", "sys.stderr.", "sys.stdout.", "tqdm.tqdm.write")
LOGGER_METHODS = ("debug", "info", "warning", "error", "critical", "exception")

Definition = tuple[Module, str]


@dataclass(frozen=True)
class Code:
    digest: str
    definitions: dict[str, str]  # each one's own digest, to say which have changed
    libraries: frozenset[str]  # by the names under which they are imported
    texts: frozenset[str]  # the strings in plug-ins, which may name files
    plugins: frozenset[Module]  # the plug-ins and helpers that it reaches


@dataclass(frozen=True)
class Scope:
    """How far a digest reaches."""

    # Objects that a function is handed are known only by its annotations. Training is handed none of its
    # own, and the values of its settings are compared by themselves, so its digest skips both.
    for_training: bool = False
    given: tuple[str, ...] = ()  # modules and definitions that another digest answers for


@dataclass
class Outline:
    """One definition as a list of tokens, alike in all Pythons. Other definitions appear only in `uses`."""

    module: Module
    scope: Scope
    tokens: list[str] = field(default_factory=list)
    uses: list[Definition] = field(default_factory=list)
    libraries: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)

    def add(self, node: Any) -> None:
        match node:
            case list():
                self.tokens.append("[")
                for item in node:
                    if not (isinstance(item, ast.stmt) and self.is_idle(item)):
                        self.add(item)
                self.tokens.append("]")
            case ast.Name() | ast.Attribute() if full := self.full_name(node):
                self.refer(full)
            case ast.Raise():
                self.tokens.append("raise")
            case ast.Assert(test):
                self.add(["assert", test])
            case ast.ClassDef() if self.scope.for_training and self.is_settings(node):
                self.add_settings(node)
            case ast.JoinedStr(values):  # some versions pad an f-string with empty strings
                self.add([value for value in values if getattr(value, "value", None) != ""])
            case ast.Constant(value):
                self.tokens.append(repr(value))
                if isinstance(value, str) and self.module.is_plugin:
                    self.texts.add(value)
            case ast.AST():
                self.tokens.append(type(node).__name__)
                skipped = ("annotation", "returns") if self.scope.for_training else ()
                for name, value in ast.iter_fields(node):
                    if value is not None and value != [] and name not in skipped:
                        self.tokens.append(name)
                        self.add(value)
            case _:
                self.tokens.append(repr(node))

    def is_settings(self, node: ast.ClassDef) -> bool:
        """Whether it is one of the benchmark's classes of training settings, or extends one."""
        if self.module.name == "fundusbench.settings":
            return node.name != "Strict"
        for module, rest in (resolve(full) for base in node.bases if (full := self.full_name(base))):
            base = module.definitions.get(rest[0], [node])[0] if module and rest else node
            if (
                module
                and base is not node
                and isinstance(base, ast.ClassDef)
                and Outline(module, self.scope).is_settings(base)
            ):
                return True
        return False

    def add_settings(self, node: ast.ClassDef) -> None:
        """Its methods count, and so do those of its fields' types."""
        annotated = (each for each in node.body if isinstance(each, ast.AnnAssign))
        fields = [each for each in annotated if "ClassVar" not in ast.unparse(each.annotation)]
        self.add([node.bases, [each for each in node.body if each not in fields]])
        types = Outline(self.module, self.scope)
        types.add([each.annotation for each in fields])
        self.uses += types.uses

    def full_name(self, node: ast.expr) -> str | None:
        """Such as `torch.nn.functional.relu`, for `F.relu`. A local variable has none."""
        match node:
            case ast.Name(name) if name in self.module.definitions:
                return f"{self.module.name}.{name}"
            case ast.Name("globals"):
                return self.module.name
            case ast.Name(name):
                return self.module.imports.get(name)
            case ast.Attribute(value, attribute) if start := self.full_name(value):
                return f"{start}.{attribute}"
        return None

    def refer(self, full: str) -> None:
        module, rest = resolve(full)
        if module is None:
            self.libraries.add(rest[0])
        elif not f"{module.name}.{'.'.join(rest)}.".startswith(
            tuple(f"{each}." for each in self.scope.given)
        ):
            self.uses.append((module, rest[0] if rest else WHOLE))
        self.tokens.append(".".join(rest))

    def is_idle(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Pass() | ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                return True
            case ast.Expr(ast.Call(ast.Attribute(attr=method))) if method in LOGGER_METHODS:
                return True
            case ast.Expr(ast.Call(function)):
                name = self.full_name(function) or ast.unparse(function)
                return name in PRINTERS or name.startswith(tuple(each for each in PRINTERS if "." in each))
            case ast.If(ast.Compare(ast.Name("__name__"))):
                return True
            case ast.If(test, body, otherwise):
                assigns = any(isinstance(each, ast.NamedExpr) for each in ast.walk(test))
                return not assigns and all(map(self.is_idle, body + otherwise))
        return False


@cache
def outline(module: Module, name: str, scope: Scope) -> Outline:
    made = Outline(module, scope)
    if name == WHOLE:
        made.uses += [(module, each) for each in module.definitions if each != "META"]
    elif name == ON_IMPORT:
        # A plug-in's decorator may register what nothing names, and its helpers may act on import.
        for statement in module.tree.body:
            acts = not bound_names(statement) or (module.is_plugin and is_registered(module, statement))
            if acts and not made.is_idle(statement):
                made.add(statement)
        helpers = (resolve(full)[0] for _, full in module.imported if module.is_plugin)
        made.uses += [(each, ON_IMPORT) for each in helpers if each and each.is_plugin]
    else:
        made.add(module.definitions.get(name, []))
    return made


def is_registered(module: Module, statement: ast.stmt) -> bool:
    decorators = Outline(module, Scope())
    decorators.add(getattr(statement, "decorator_list", []))
    return any(origin.is_plugin for origin, _ in decorators.uses)


@cache
def own_digest(module: Module, name: str, scope: Scope) -> str:
    return fingerprint(outline(module, name, scope).tokens)


def code_of(roots: tuple[str, ...], scope: Scope = Scope()) -> Code:
    """`roots` are full names, such as `fundusbench.methods.tpot.Method`."""
    starts = [resolve(root) for root in roots]
    return reached_code(tuple((module, rest[0]) for module, rest in starts if module), scope)


@cache
def reached_code(roots: tuple[Definition, ...], scope: Scope) -> Code:
    places: dict[Definition, int] = {}  # in the order of first use, which does not depend on their files
    waiting = list(roots)
    for module, name in waiting:
        if (module, name) not in places:
            found = outline(module, name, scope)
            acts = name != ON_IMPORT or bool(found.tokens)
            places[module, name] = max(places.values(), default=0) + 1 if acts else 0
            waiting += [*found.uses, (module, ON_IMPORT)]
    outlines = {each: outline(*each, scope) for each in places if places[each]}
    links = [
        (own_digest(*each, scope), [places[used] for used in found.uses if places[used]])
        for each, found in outlines.items()
    ]
    libraries = {name for found in outlines.values() for name in found.libraries}
    return Code(
        fingerprint(links),
        {f"{name} in {module.path.name}": own_digest(module, name, scope) for module, name in outlines},
        frozenset(libraries - sys.stdlib_module_names - {"fundusbench"}),
        frozenset(text for each in outlines.values() for text in each.texts),
        frozenset(module for module, _ in outlines if module.is_plugin),
    )
