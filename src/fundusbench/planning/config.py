"""The benchmark's settings: a preset, under `config/config.yaml`, under the command line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fundusbench.data.degradation.kinds import TrainingDegradation
from fundusbench.data.sources.split import Split
from fundusbench.errors import BenchError
from fundusbench.plugins.discovery import NAME, found_yaml
from fundusbench.report.figure_choice import FigureChoice
from fundusbench.report.layout import BASELINE, Digits, LatexLabel
from fundusbench.report.references import Reference
from fundusbench.runtime.models import STORE
from fundusbench.settings import Compile, SegmenterSettings, Strict, Values
from fundusbench.stages.requests import Synthesise
from fundusbench.util.validation import read_yaml, unknown, validate

PLACEHOLDERS = {
    "train": ("low", "clean", "mask", "validation", "model", "seed"),
    "enhance": ("input", "mask", "output", "model", "seed"),
}

ALL = "all"
LARGEST = 512  # images are degraded at this size

Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]


def listed(value: Any) -> Any:
    """Accept `a,b` and a single value for a list, and drop repeats."""
    items = value if isinstance(value, list) else [item.strip() for item in str(value).split(",")]
    return [item for place, item in enumerate(items) if item not in items[:place]]


type Several[Item] = Annotated[list[Item], BeforeValidator(listed), Field(min_length=1)]


Size = Annotated[int, Field(ge=32, le=LARGEST, multiple_of=16)]


class Ablation(Strict):
    """Table 2: one method, at several values of one setting."""

    method: str
    setting: str
    values: Several[float]
    seeds: Several[NonNegativeInt] | None = None  # of that method in every table, if not the config's


class Variant(Strict):
    """A method, or another variant, with some other settings and a name of its own."""

    method: str
    label: str = ""  # by default, its name
    settings: Values = Field(default_factory=dict)


def short_for(key: str) -> BeforeValidator:
    """Accept a name alone, in place of `{key: name}`."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | Strict) else {key: value})


class ChosenRow(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    method: str
    label: str = ""
    settings: Values = Field(default_factory=dict)


class ChosenColumn(Strict):
    column: str
    label: str | None = None
    digits: Digits | None = None


Rows = Annotated[list[Annotated[ChosenRow, short_for("method")]], Field(min_length=1)]


class ChosenTable(Strict):
    """An ablation, or any other table of the user's own."""

    rows: Rows | None = None
    groups: dict[str, Rows] = Field(default_factory=dict)  # rows, under headings
    columns: Annotated[list[Annotated[ChosenColumn, short_for("column")]], Field(min_length=1)] | None = None
    caption: str = ""
    label: LatexLabel = ""
    heading: str = "Method"

    @model_validator(mode="after")
    def one_way(self) -> Self:
        if bool(self.rows) == bool(self.groups):
            raise ValueError("give either `rows` or `groups`")
        return self

    @property
    def grouped_rows(self) -> list[tuple[str, ChosenRow]]:
        groups = {"": self.rows} if self.rows else self.groups
        return [(name, row) for name, rows in groups.items() for row in rows]


class ChosenPack(Strict):
    file: str
    methods: Several[str] | None = None  # by default, all that it has
    weights: bool = True  # use any that it has, for pictures and for the test sets and columns that it lacks


class Candidates(Strict):
    """What a sweep tries for one method: each of `candidates`, at each point of `grid`."""

    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(default_factory=dict)
    candidates: Annotated[list[Values], Field(min_length=1)] = [{}]  # noqa: RUF012
    settings: Values = Field(default_factory=dict)  # for all of them


class Sweep(Strict):
    methods: dict[str, Candidates] = Field(default_factory=dict)
    settings: Values = Field(default_factory=dict)  # for the candidates of every trained method
    metrics: Several[str] = ["ssim", "psnr"]  # noqa: RUF012 (the first ranks them)
    seeds: Several[NonNegativeInt] = [0]  # noqa: RUF012


class RealPhotographs(Strict):
    """How data sets of the kinds `real` and `lesions` are used."""

    retrain: PositiveInt | None = None  # the most enhanced photographs that a retrained grader learns from
    lesion_size: Size | None = None  # by default twice `size`, up to 512


class External(Strict):
    """A method from elsewhere: a folder of its outputs, or commands that make them."""

    label: str = ""
    supervision: Literal["paired", "unpaired", "none"] = "none"
    outputs: str | None = None
    train: str | None = None
    enhance: str | None = None
    conda: str | None = None  # an environment file
    watch: list[str] = Field(default_factory=list)  # source files or folders; an edit reruns the method

    @model_validator(mode="after")
    def one_way(self) -> Self:
        if bool(self.outputs) == bool(self.enhance) or (self.outputs and self.train):
            raise ValueError("give either `outputs`, or `enhance` with or without `train`")
        if self.train and self.supervision == "none":
            raise ValueError("with `train`, set `supervision` to paired or unpaired")
        for key, command in (("train", self.train), ("enhance", self.enhance)):
            known = [name for name in PLACEHOLDERS[key] if name != "model" or self.train]
            for name in set(re.findall(r"(?<!\$)\{([A-Za-z_]\w*)\}", command or "")) - set(known):
                raise ValueError(f"`{key}` cannot use {{{name}}}: it takes {{{'}, {'.join(known)}}}")
        return self


class Slurm(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    account: str | None = None
    partition: str | None = None
    gpu_partition: str | None = None
    gpu_type: str | None = None
    gres: str | None = None  # for a site that wants GPUs asked for as in `--gres=gpu:a100:1`
    constraint: str | None = None  # on the nodes of jobs that use a GPU
    qos: str | None = None
    gpu_qos: str | None = None
    max_hours: PositiveFloat | None = None  # of any job; a training that runs out of time is resumed
    training_hours: PositiveFloat | None = None  # by default `max_hours`, or else 24
    nice: NonNegativeInt = 1000  # how far each seed's jobs stand behind those of the seed before

    @model_validator(mode="after")
    def one_way(self) -> Self:
        if self.gres and self.gpu_type:
            raise ValueError("give either `gpu_type` or `gres`, which can name the type: gpu:TYPE:1")
        return self


class Config(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    preset: str
    methods: Several[str]
    optional: list[str] = Field(
        default_factory=list
    )  # methods to leave out if the data has no poor photographs
    seeds: Several[NonNegativeInt]
    metrics: Several[str]
    ablation: Ablation | None = None
    figure: FigureChoice = FigureChoice()
    repeats: PositiveInt = 3  # the fewest seeds for a task's own segmenter

    eyeq: str | None = None
    drive: str | None = None
    folders: dict[str, str] = Field(default_factory=dict)  # of other data sets, by name
    photographs: str = "eyeq"
    vessels: Several[str] = Field(default_factory=lambda: ["drive"])
    tests: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)  # further test sets
    real: RealPhotographs = RealPhotographs()
    synthetic: Synthesise | None = None
    size: Size
    split: Split = Split()
    degradation: TrainingDegradation = TrainingDegradation()
    probes: PositiveInt = 200  # the most test photographs that the audit alters
    degradations: NonNegativeInt = 50  # the most that get each kind of degradation in turn

    training: Values = Field(default_factory=dict)  # for every trained method
    settings: dict[str, Values] = Field(default_factory=dict)  # by method
    tasks: dict[str, Values] = Field(default_factory=dict)  # by task
    segmenter: SegmenterSettings
    judge: SegmenterSettings
    external: dict[Name, External] = Field(default_factory=dict)
    variants: dict[Name, Variant] = Field(default_factory=dict)
    tables: dict[Name, ChosenTable | None] = Field(default_factory=dict)
    packs: Annotated[list[Annotated[ChosenPack, short_for("file")]], BeforeValidator(listed)] = Field(
        default_factory=list
    )
    references: dict[str, Reference] = Field(default_factory=dict)  # by method, data set or measurement
    sweep: Sweep = Sweep()
    # These methods of `sweep`, or `all`, are swept in place of a run. `fundusbench sweep` sets it.
    sweeping: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)

    device: Literal["auto", "cpu", "cuda"] = "auto"
    compile: Compile = "none"
    threads: PositiveInt = 1  # of each job
    fork_server: bool = True  # local CPU jobs are forks of one process that has imported the libraries
    slurm: Slurm = Slurm()
    environment: str | None = None  # a conda environment file, in place of environment.yml

    @property
    def results(self) -> Path:
        return Path("results", self.preset)

    def seeds_of(self, method: str) -> list[int]:
        varied = self.ablation
        return varied.seeds if varied and varied.seeds and varied.method == method else self.seeds


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else None if value == "null" else value
    return result


def over_preset(preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Whoever chooses the seeds or the ablation does not want the preset's further seeds for Table 2."""
    if preset.get("ablation") and chosen.keys() & {"seeds", "ablation"}:
        preset = merged(preset, {"ablation": {"seeds": None}})
    return merged(preset, chosen)


def load_config(overrides: Values) -> Config:
    chosen = merged(read_yaml(found_yaml("config")["config"]), overrides)
    preset = read_preset(name := str(chosen.setdefault("preset", "demo")))
    if name == STORE:
        raise BenchError(f"results/{STORE} holds the trained models, so give the preset another name")
    if "methods" in chosen:  # whoever names a method wants it
        preset.pop("optional", None)
    shared = chosen.get("training")
    if isinstance(shared, dict):  # the user's word for all beats the preset's for one
        own = preset.get("settings", {})
        preset["settings"] = {
            name: {key: value for key, value in own[name].items() if key not in shared} for name in own
        }
        for variant in preset.get("variants", {}).values():
            variant["settings"] = {
                key: value for key, value in variant.get("settings", {}).items() if key not in shared
            }
    config = validate(Config, over_preset(preset, chosen), "the config")
    if config.synthetic and (overrides.get("eyeq") or overrides.get("drive")):
        raise BenchError(f"the preset {name} draws its own retinas: choose laptop or paper to use your data")
    return for_sweep(config) if config.sweeping else config


def read_preset(name: str, extended_by: tuple[str, ...] = ()) -> dict[str, Any]:
    """Laid over the preset that it `extends`, as the config is laid over it."""
    presets = found_yaml("config/presets")
    if name not in presets:
        where = f"{presets[extended_by[-1]]}: extends: " if extended_by else ""
        raise BenchError(where + unknown("preset", name, presets))
    if name in extended_by:
        raise BenchError(f"the preset {name} extends itself: {' → '.join([*extended_by, name])}")
    own = read_yaml(presets[name])
    base = own.pop("extends", None)
    return over_preset(read_preset(str(base), (*extended_by, name)), own) if base else own


def for_sweep(config: Config) -> Config:
    sweep = config.sweep
    if not sweep.methods:
        raise BenchError("there is nothing to sweep: list candidates under `sweep.methods` in the config")
    names = list(sweep.methods) if config.sweeping == [ALL] else config.sweeping
    for name in set(names) - set(sweep.methods):
        raise BenchError(f"sweep.methods: {unknown('method', name, sweep.methods)}")
    chosen = {"methods": listed([*names, BASELINE]), "metrics": sweep.metrics, "seeds": sweep.seeds}
    return config.model_copy(
        update={**chosen, "sweeping": names, "ablation": None, "tables": {}, "packs": []}
    )
