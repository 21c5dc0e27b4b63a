"""Finding methods and measurements, and reading what they declare."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import NonNegativeInt

from fundusbench.errors import BenchError
from fundusbench.runtime import source
from fundusbench.settings import Strict
from fundusbench.util.paths import search_path
from fundusbench.util.validation import unknown, validate

NAME = re.compile(r"[a-z][a-z0-9_]*")
OTHERS = "others"  # in a list of plug-ins: all that it does not name


class Branch(Strict):
    """Settings that matter only late in training, so that runs can share what comes before."""

    at: str  # the setting that holds the share of the training at which they begin to matter
    settings: list[str]  # and "segmenter", if S_N is used only from then on


class MethodMeta(Strict):
    label: str
    # "none" is not trained; a "control" neither, and it does not compete; "reference" gets the clean images.
    supervision: Literal["paired", "unpaired", "none", "control", "reference"]
    citation: str = ""
    segmenter: bool = False
    branch: Branch | None = None

    @property
    def trained(self) -> bool:
        return self.supervision in ("paired", "unpaired")


class Column(Strict):
    label: str
    better: Literal["higher", "lower", "neither"]
    digits: NonNegativeInt = 4
    tables: tuple[str, ...] = ("table1",)  # any other name than table1 or table2 makes a small table
    share_of: str | None = None  # derived: the share of that column's gap from `identity` to the reference


class MetricMeta(Column):
    """A function `score` of one image and its reference."""

    pretrained: str | None = None


class TaskMeta(Strict):
    """A function `evaluate` of all that a method made of one image set."""

    images: Literal["photographs", "vessels", "probes"]
    columns: dict[str, Column]
    trains: bool = False  # it trains a network, and so is repeated over seeds
    judge: bool = False  # it uses the independent segmenter


Meta = TypeVar("Meta", covariant=True)


@dataclass(frozen=True)
class Plugin(Generic[Meta]):
    name: str
    module: str
    meta: Meta

    def settings(self, values: dict[str, Any]) -> dict[str, Any]:
        """`values`, checked and completed by the plug-in's `Settings`."""
        model = (
            source.read_model(self.module, "Settings") if source.defines(self.module, "Settings") else Strict
        )
        return validate(model, values, f"the settings of {self.name}").model_dump(mode="json")


def found(folder: str, suffix: str = ".py") -> dict[str, Path]:
    """Files by name. Those that start with `_` or `.` are helpers or litter."""
    paths = (path for place in search_path(folder)[::-1] for path in sorted(place.glob(f"[!_.]*{suffix}")))
    return {path.stem: path for path in paths}


def read(
    folder: str, name: str, model: Callable[[Any], type[Meta]], needs: Callable[[Meta], str]
) -> Plugin[Meta]:
    path, module = found(folder)[name], f"fundusbench.{folder}.{name}"
    if not NAME.fullmatch(name):
        raise BenchError(f"{path}: rename it, using only lower-case letters, digits and _")
    values, line = source.read_literal(path, "META")
    meta = validate(model(values), values, f"{path}, line {line}, META")
    if not source.defines(module, needs(meta)):
        raise BenchError(f"{path}, line 1: it does not define `{needs(meta)}`")
    source.reached(module)  # parses every file that it imports
    if source.defines(module, "Settings"):
        source.read_model(module, "Settings")
    return Plugin(name, module, meta)


def read_method(name: str) -> Plugin[MethodMeta]:
    plugin = read("methods", name, lambda _: MethodMeta, lambda _: "Method")
    if plugin.meta.trained and "validations" not in source.read_model(plugin.module, "Settings").model_fields:
        raise BenchError(f"{found('methods')[name]}, line 1: its Settings must extend TrainingSettings")
    return plugin


def read_measurement(name: str) -> Plugin[MetricMeta | TaskMeta]:
    def model(values: Any) -> type[MetricMeta | TaskMeta]:
        return TaskMeta if isinstance(values, dict) and "columns" in values else MetricMeta

    return read("eval", name, model, lambda meta: "evaluate" if isinstance(meta, TaskMeta) else "score")


Chosen = TypeVar("Chosen")


def choose(kind: str, names: list[str], known: list[str], load: Callable[[str], Chosen]) -> dict[str, Chosen]:
    """Load what `names` lists, in order. A broken plug-in stops only a run that names it."""
    chosen = {}
    for name in names:
        if name == OTHERS:
            for other in sorted(set(known) - set(names)):
                try:
                    chosen[other] = load(other)
                except BenchError as error:
                    print(f"Warning: leaving out the {kind} {other}. {error}", file=sys.stderr)
        elif name in known:
            chosen[name] = load(name)
        else:
            raise BenchError(unknown(kind, name, known))
    return chosen
