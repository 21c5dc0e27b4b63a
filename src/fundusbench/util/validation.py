"""Turning bad settings into messages that name the key and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from fundusbench.errors import BenchError
from fundusbench.util.files import read_text

Valid = TypeVar("Valid")


class Loader(yaml.SafeLoader):
    """Reads 2e-4 as a number, which YAML 1.1 does not."""


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), [*"0123456789"]
)


def validate(model: type[Valid], values: Any, where: str) -> Valid:
    try:
        return TypeAdapter(model).validate_python(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                known = getattr(model, "model_fields", []) if len(problem["loc"]) == 1 else []
                problems.append(unknown("setting", key, known))
            elif problem["type"] == "missing":
                problems.append(f"`{key}` is missing")
            else:
                found = f"`{key}` is {problem['input']!r}: " if key else ""
                problems.append(found + problem["msg"].removeprefix("Value error, "))
        raise BenchError(f"{where}: " + "; ".join(problems)) from None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := get_close_matches(name, choices, 1):
        return f"unknown {kind} `{name}`: did you mean `{close[0]}`?"
    return f"unknown {kind} `{name}`: " + (f"choose from {', '.join(choices)}" if choices else "remove it")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path), Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise BenchError(f"{path}{line}: not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(values, dict | None):
        raise BenchError(f"{path} must hold lines of the form `key: value`")
    return values or {}
