"""The data sets of a run, and the test sets that are made of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from fundusbench.data.degradation.kinds import KINDS, Degradation, digits, one_of
from fundusbench.data.sources.catalogue import DataSet, Lesions, Pairs, Photographs, Real, Vessels
from fundusbench.data.sources.inventory import Entry, Inventory
from fundusbench.data.sources.split import choose
from fundusbench.errors import BenchError
from fundusbench.planning.config import Config, Size
from fundusbench.plugins.discovery import found_yaml
from fundusbench.report.layout import DEGRADATIONS, PROBES, Need, TestKind
from fundusbench.settings import Strict
from fundusbench.stages.requests import Selection
from fundusbench.util.paths import PACKAGE
from fundusbench.util.validation import read_yaml, unknown, validate

Description = Photographs | Pairs | Vessels | Real | Lesions
SHIPPED_PATIENTS = PACKAGE / "weights/relight/patients.txt"
CLINICAL = ("real", "lesions")  # the kinds of data set that only tasks measure
RESERVED = (PROBES, DEGRADATIONS, "synthetic")  # folders under a run's data/


class Variation(Strict):
    """The description of a test set that takes its photographs from another data set."""

    kind: Literal["test"]
    label: str = ""
    dataset: str | None = None  # by default, the one that the methods train on
    part: Literal["test", "validation"] = "test"
    degradation: Annotated[str, BeforeValidator(digits), one_of(*KINDS, "none")] | None = None
    size: Size | None = None


@dataclass(frozen=True)
class TestSet:
    """What is enhanced by one job: a data set, its parts with their degradations, and a size."""

    name: str
    label: str
    kind: TestKind
    dataset: str
    parts: dict[str, Selection]
    size: int
    shows_originals: bool = False  # so a method from elsewhere may not have it
    offers: frozenset[Need] = frozenset()  # to tasks
    reference: Selection | None = None  # good photographs of other patients, which are not enhanced


def read_description(name: str) -> Description | Variation:
    known = found_yaml("data")
    if name not in known:
        raise BenchError(unknown("data set", name, known))
    if name in RESERVED:
        raise BenchError(f"{known[name]}: the name `{name}` is taken, so choose another")
    values = read_yaml(known[name])
    return validate(Variation if values.get("kind") == "test" else DataSet, values, str(known[name]))  # type: ignore[arg-type]


def describe(config: Config, name: str, *kinds: str) -> Description:
    """The description `data/<name>.yaml`, with its folder as the config gives it."""
    description = read_description(name)
    if isinstance(description, Variation) or description.kind not in kinds:
        raise BenchError(f"data/{name}.yaml must be of the kind `{'` or `'.join(kinds)}` to be used here")
    folder = ({"eyeq": config.eyeq, "drive": config.drive} | config.folders).get(name) or description.folder
    return description.model_copy(
        update={"folder": str(Path(folder).expanduser()), "label": description.label or name}
    )


def take_inventory(config: Config, name: str, description: Description) -> Inventory:
    """Refuse data that cannot serve."""
    try:
        inventory = description.inventory()
        if name == config.photographs:
            config.split.require(
                sum(entry.quality == "good" for entry in inventory.entries), description.folder
            )
    except BenchError as error:
        message = f"{description.label}: {str(error).rstrip('.')}. {description.help}"
        raise BenchError(message.strip()) from None
    return inventory


class Data:
    """Every description that a config names, and its test sets."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.inventories: dict[str, Inventory] = {}  # of the data sets that have been planned
        for name in config.folders.keys() - found_yaml("data"):
            raise BenchError(f"folders: {unknown('data set', name, found_yaml('data'))}")
        self.descriptions = {config.photographs: describe(config, config.photographs, "photographs")}
        self.descriptions |= {name: describe(config, name, "vessels") for name in config.vessels}
        if not self.has_training_part(first := config.vessels[0]):
            raise BenchError(f"`vessels` must begin with a set to train on, and {first} is for testing only")
        if config.photographs in config.tests:
            raise BenchError(
                f"`tests` is for further test sets, and Table 1 has {config.photographs} already"
            )

        self.main = self.whole(config.photographs)
        self.vessels = [self.whole(name) for name in config.vessels]
        named = dict.fromkeys([*config.tests, *self.drawn(), *config.folders])
        self.clinical = [name for name in named if read_description(name).kind in CLINICAL]
        self.further = [self.further_set(name) for name in config.tests if name not in self.clinical]
        self.probes = TestSet(PROBES, self.main.label, PROBES, config.photographs, {}, config.size)
        self.degradations = self.every_degradation() if config.degradations else None

    def is_synthetic(self, dataset: str) -> bool:
        return dataset in self.drawn()

    def drawn(self) -> list[str]:
        """The data sets for which the run draws stand-ins."""
        if not (synthetic := self.config.synthetic):
            return []
        optional = {"deepdrid": synthetic.real, "idrid": synthetic.lesion_images}
        return [
            "eyeq",
            "drive",
            *(name for name in optional if optional[name] and name not in self.config.folders),
        ]

    def inventory(self, dataset: str) -> Inventory:
        if dataset not in self.inventories:
            self.inventories[dataset] = take_inventory(self.config, dataset, self.descriptions[dataset])
        return self.inventories[dataset]

    @cached_property
    def expected(self) -> list[Entry]:
        """The training data set's photographs in their parts, unless unreadable files or copies move some."""
        return choose(self.inventory(self.config.photographs).entries, self.config.split, set(self.barred()))

    def barred(self) -> list[str]:
        """The patients who may not be tested."""
        return SHIPPED_PATIENTS.read_text().split() if self.config.split.unseen_by_shipped else []

    def poor_patients(self, part: str, quality: str = "poor") -> int:
        """How many are expected in `poor_training` or `poor_test`. Poor is usable or reject."""
        config = self.config
        if config.synthetic and self.is_synthetic(config.photographs):
            return (config.synthetic.poor + (part == "poor_training")) // 2 * (quality != "reject")
        if all(entry.quality == "good" for entry in self.inventory(config.photographs).entries):
            return 0
        entries = (
            entry for entry in self.expected if entry.part == part and quality in ("poor", entry.quality)
        )
        return len({entry.patient for entry in entries})

    def has_training_part(self, dataset: str) -> bool:
        description = self.descriptions[dataset]
        return isinstance(description, Vessels) and description.train is not None

    def described(self, dataset: str) -> Description:
        if dataset not in self.descriptions:
            self.descriptions[dataset] = describe(
                self.config, dataset, "photographs", "pairs", "vessels", *CLINICAL
            )
        return self.descriptions[dataset]

    def label(self, dataset: str) -> str:
        if self.is_synthetic(dataset):
            return "drawn pairs of views" if dataset == "deepdrid" else "drawn retinas"
        return self.described(dataset).label

    def whole(self, dataset: str) -> TestSet:
        """A data set's held-out parts, degraded as the training photographs are."""
        kind = self.described(dataset).kind
        degradation = None if kind == "pairs" else self.config.degradation
        names = ["train", "test"] if self.has_training_part(dataset) else ["test"]
        parts = {name: Selection(part=name, degradation=degradation) for name in names}
        return TestSet(dataset, self.label(dataset), kind, dataset, parts, self.config.size)

    def further_set(self, name: str) -> TestSet:
        config, variation = self.config, read_description(name)
        if not isinstance(variation, Variation):
            return self.whole(name)
        dataset = variation.dataset or config.photographs
        if self.described(dataset).kind == "real":
            raise BenchError(f"data/{name}.yaml: the photographs of {dataset} have no clean originals")
        if variation.part != "test" and dataset != config.photographs:
            raise BenchError(f"data/{name}.yaml: {dataset} has no part `{variation.part}`")
        is_paired = self.described(dataset).kind == "pairs"
        code = variation.degradation or ("none" if is_paired else config.degradation.code)
        degradation = None if code == "none" else Degradation(code=code, seed=config.degradation.seed)
        return TestSet(
            name,
            variation.label or self.label(dataset),
            "pairs" if is_paired and not degradation else "photographs",
            dataset,
            {"test": Selection(part=variation.part, degradation=degradation)},
            variation.size or config.size,
            shows_originals=not (degradation or is_paired),
        )

    def every_degradation(self) -> TestSet:
        config = self.config
        kinds = (Degradation(code=code, seed=config.degradation.seed) for code in KINDS)
        parts = {
            each.code: Selection(part="test", degradation=each, most=config.degradations) for each in kinds
        }
        return TestSet(DEGRADATIONS, self.main.label, DEGRADATIONS, config.photographs, parts, config.size)
