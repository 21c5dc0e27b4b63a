"""Turning bad settings into messages that name the key and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from fundusbench.errors import BenchError
from fundusbench.util.files import read_text

WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+|0x[\da-fA-F]+|0b[01]+)")


class Loader(yaml.SafeLoader):
    """YAML without the traps of version 1.1: 2e-4 is a number, 0123 is not 83, and no key is repeated."""

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        # Checked here, as it is written: later, `<<` has brought in the keys that may be overridden.
        node = super().compose_mapping_node(anchor)
        seen: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if first := seen.get(key.value):
                    problem = f"`{key.value}` is already set on line {first.start_mark.line + 1}; keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen[key.value] = key
        return node

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """Ids such as 0123, 12_1 and 1:30 stay text. A setting that is a number still converts 0123."""
        return self.construct_yaml_int(node) if WHOLE_NUMBER.fullmatch(node.value) else str(node.value)


Loader.add_constructor("tag:yaml.org,2002:int", Loader.construct_whole_number)
# No setting is a date, and a folder or a patient may be named like one.
Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), [*"0123456789"]
)


def validate[Valid](model: type[Valid], values: Any, where: str) -> Valid:
    try:
        return TypeAdapter(model).validate_python(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                known = getattr(model, "model_fields", []) if len(problem["loc"]) == 1 else []
                problems.append(unknown("setting", key, known))
            elif problem["type"] == "union_tag_not_found":
                problems.append(problem["ctx"]["discriminator"].replace("'", "`") + " is missing")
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
    text = read_text(path)
    try:
        values = yaml.load(text, Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", error)
        hint = "; it has no-break spaces, so type ordinary ones" if "\N{NO-BREAK SPACE}" in text else ""
        raise BenchError(f"{path}{line}: not valid YAML: {problem}{hint}") from None
    if not isinstance(values, dict | None):
        raise BenchError(f"{path} must hold lines of the form `key: value`")
    return values or {}
