"""Finding methods and measurements, and reading what they declare."""

import re
import sys
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from fundusbench.errors import BenchError
from fundusbench.plugins.declarations import read_meta, read_settings
from fundusbench.plugins.meta import Meta, MethodMeta, MetricMeta, SetScoreMeta, TaskMeta
from fundusbench.runtime.digests import code_of
from fundusbench.runtime.source import read_module
from fundusbench.settings import Strict, TrainingSettings, Values, with_one_length
from fundusbench.util.paths import ROOT, search_path
from fundusbench.util.validation import unknown, validate

NAME = re.compile(r"[a-z][a-z0-9_]*")
OTHERS = "others"  # in a list of plug-ins: all that it does not name
LOOP_SWITCHES = ("epochs", "inputs", "micro_batch", "crop_side")  # names that a method may mean otherwise
ENTRY_POINTS = {MethodMeta: "Method", MetricMeta: "score", TaskMeta: "evaluate", SetScoreMeta: "score_set"}
# Built-in methods that `others` leaves out, so that an upgrade adds no row and no training to a config.
ONLY_BY_NAME = ("scrnet", "gfenet", "pcenet", "isecret", "led", "local_mean", "shipped")


@dataclass(frozen=True)
class Plugin[Declared: Meta]:
    name: str
    path: Path
    module: str
    meta: Declared
    settings_class: type[BaseModel] = Strict

    @property
    def roots(self) -> tuple[str, ...]:
        """The definitions from which all of its code is reached."""
        return f"{self.module}.{ENTRY_POINTS[type(self.meta)]}", f"{self.module}.Settings"

    @property
    def defaults(self) -> Values:
        """Of the settings that have one."""
        return self.settings_class.model_construct().model_dump(mode="json", warnings=False)

    def settings(self, values: Values) -> dict[str, Any]:
        """`values`, checked and completed by the plug-in's `Settings`."""
        values = with_one_length(values) if issubclass(self.settings_class, TrainingSettings) else values
        return validate(self.settings_class, values, f"the settings of {self.name}").model_dump(mode="json")


def found(folder: str, *suffixes: str) -> dict[str, Path]:
    """Files by name. Those that start with `_` or `.` are helpers or litter."""
    files: dict[str, Path] = {}
    for place in search_path(folder)[::-1]:
        for path in sorted(path for suffix in suffixes or [".py"] for path in place.glob(f"[!_.]*{suffix}")):
            if (twin := files.get(path.stem)) and twin.parent == place:
                raise BenchError(f"there are both {twin} and {path.name}: keep one")
            files[path.stem] = path
    return files


def only_by_name() -> set[str]:
    """A user's own file of such a name is a plug-in like any other."""
    files = found("methods")
    return {name for name in ONLY_BY_NAME if files.get(name) == ROOT / "methods" / f"{name}.py"}


def found_yaml(folder: str) -> dict[str, Path]:
    return found(folder, ".yaml", ".yml")


def read[Declared: Meta](
    folder: str, name: str, kind: Callable[[object], type[Declared]]
) -> Plugin[Declared]:
    path = found(folder)[name]
    if not (NAME.fullmatch(name) and (module := read_module(f"fundusbench.{folder}.{name}"))):
        raise BenchError(f"{path}: rename it, using only lower-case letters, digits and _")
    values, line = read_meta(module)
    meta = validate(kind(values), values, f"{path}, line {line}, META")
    if not module.binds(entry_point := ENTRY_POINTS[type(meta)]):
        raise BenchError(f"{path}, line 1: it does not define `{entry_point}`")
    code_of((f"{module.name}.{entry_point}",))  # parses every file that it uses
    return Plugin(
        name, path, module.name, meta, read_settings(module) if module.binds("Settings") else Strict
    )


def accepts(annotation: Any, value: object) -> bool:
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return False
    return True


def read_method(name: str) -> Plugin[MethodMeta]:
    plugin = read("methods", name, lambda _: MethodMeta)
    where, fields = f"{found('methods')[name]}, line 1", plugin.settings_class.model_fields
    if plugin.meta.trained and not issubclass(plugin.settings_class, TrainingSettings):
        raise BenchError(f"{where}: its Settings must extend TrainingSettings")
    for setting in LOOP_SWITCHES if plugin.meta.trained else ():
        if not accepts(fields[setting].annotation, TrainingSettings.model_fields[setting].default):
            shared = TrainingSettings.model_fields[setting].default
            raise BenchError(
                f"{where}: `{setting}` is a setting of the shared loop. Rename yours or, to use the loop's, "
                f"give it a type that allows {shared!r}"
            )
    for setting in plugin.meta.inference:
        if setting not in fields or setting in TrainingSettings.model_fields:
            raise BenchError(f"{where}: `inference` lists `{setting}`, which is no setting of its own")
    for side in (plugin.meta.sides.multiple_of, plugin.meta.sides.smallest):
        if isinstance(side, str) and side not in fields and not hasattr(plugin.settings_class, side):
            raise BenchError(f"{where}: `sides`: {unknown('setting', side, fields)}")
    if branch := plugin.meta.branch:
        for setting in {branch.at, *branch.settings} - {*fields, "segmenter"}:
            raise BenchError(f"{where}: `branch`: {unknown('setting', setting, fields)}")
    return plugin


def read_measurement(name: str) -> Plugin[MetricMeta | TaskMeta | SetScoreMeta]:
    def kind(values: object) -> type[MetricMeta | TaskMeta | SetScoreMeta]:
        keys = values if isinstance(values, dict) else {}
        return TaskMeta if "columns" in keys else SetScoreMeta if "features" in keys else MetricMeta

    plugin = read("eval", name, kind)
    if network := getattr(plugin.meta, "features", None):
        module = read_module(f"fundusbench.eval._{network}") if NAME.fullmatch(network) else None
        if not (module and module.binds("features")):
            raise BenchError(
                f"{plugin.path}, line 1: `features` needs eval/_{network}.py, to define `features`"
            )
    return plugin


def choose[Chosen](
    kind: str,
    names: list[str],
    known: list[str],
    load: Callable[[str], Chosen],
    no_others: Container[str] = (),
) -> dict[str, Chosen]:
    """Load what `names` lists, in order. A broken plug-in stops only a run that names it."""
    chosen = {}
    for name in names:
        if name == OTHERS:
            for other in sorted(each for each in set(known) - set(names) if each not in no_others):
                try:
                    chosen[other] = load(other)
                except BenchError as error:
                    print(f"Warning: leaving out the {kind} {other}. {error}", file=sys.stderr)
        elif name in known:
            chosen[name] = load(name)
        else:
            raise BenchError(unknown(kind, name, known))
    return chosen
