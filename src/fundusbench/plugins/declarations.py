"""Evaluating a plug-in's `META` and `Settings` without running the rest of its file, which imports torch."""

import ast
import importlib
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel

from fundusbench.errors import BenchError
from fundusbench.runtime.source import Module, resolve

LIGHT_LIBRARIES = {*sys.stdlib_module_names, "pydantic", "annotated_types"}


def read_meta(module: Module) -> tuple[object, int]:
    """The value, and its line."""
    for statement in module.definitions.get("META", []):
        try:
            return ast.literal_eval(getattr(statement, "value", statement)), statement.lineno
        except (ValueError, TypeError):
            line = statement.lineno
            raise BenchError(f"{module.path}, line {line}: META must be made of literals only") from None
    raise BenchError(f"{module.path}, line 1: there is no META = {{...}}")


def read_settings(module: Module) -> type[BaseModel]:
    try:
        settings = value_of(f"{module.name}.Settings")
        if not issubclass(settings, BaseModel):
            raise TypeError("it is no class of settings")
    except Exception as error:
        line = next((each.lineno for each in module.definitions.get("Settings", [])), 1)
        raise BenchError(
            f"{module.path}, line {line}: {error}. Settings must extend a class from fundusbench.settings, "
            "and may use only constants, enums, pydantic and the standard library."
        ) from None
    return settings


class Namespace:
    """A module whose names are evaluated as they are asked for."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, name: str) -> Any:
        return value_of(f"{self.__name}.{name}")


def value_of(dotted: str) -> Any:
    module, rest = resolve(dotted)
    if module and module.name == "fundusbench.settings":
        rest = (module.name, *rest)
    elif module:
        return defined(module, rest[0]) if rest else Namespace(module.name)
    elif rest == ("fundusbench",):
        return Namespace("fundusbench")
    elif rest[0] not in LIGHT_LIBRARIES:
        raise NameError(f"{rest[0]} is not imported in planning")
    value = importlib.import_module(rest[0])
    for length, name in enumerate(rest[1:], 2):
        value = (
            getattr(value, name) if hasattr(value, name) else importlib.import_module(".".join(rest[:length]))
        )
    return value


@cache
def defined(module: Module, name: str) -> Any:
    """Run one definition, after those that it names."""
    body = module.definitions.get(name)
    if not body:
        raise NameError(f"{module.path.name} does not define {name} at its top level")
    scope: dict[str, Any] = {"__name__": __name__, "__file__": str(module.path)}
    for used in {each.id for statement in body for each in ast.walk(statement) if isinstance(each, ast.Name)}:
        earlier = module.definitions.get(used, body)[0].lineno < body[0].lineno
        if earlier or (used in module.imports and used not in module.definitions):
            with suppress(NameError):  # the body of a function may name anything, as long as it is not called
                scope[used] = value_of(f"{module.name}.{used}")
    exec(compile(ast.Module(body, []), module.path, "exec"), scope)
    return scope[name]
