"""What a plug-in declares in its `META`."""

from collections.abc import Iterator
from itertools import product
from typing import Literal

from pydantic import PositiveInt

from fundusbench.nn.pretrained import Source
from fundusbench.report.layout import Column, Need
from fundusbench.report.references import Reference
from fundusbench.settings import Strict


class Branch(Strict):
    """Settings that matter only late in training, so that runs can share a first phase."""

    at: str  # the setting that holds the share of the training at which they begin to matter
    settings: list[str]  # and "segmenter", if S_N is used only from then on


class Sides(Strict):
    """The sides of the images that a method takes. A text names a setting, or a property of `Settings`."""

    multiple_of: PositiveInt | str = 1
    smallest: PositiveInt | str = 1
    multiple_of_own_size: bool = False  # its depth follows the size that it was built for


class Released(Strict):
    """A method with weights of its own, not trained here. Files are in the working folder or in methods/."""

    weights: str
    seen: str | None = None  # a text file with one patient on each line: those that it has learnt from
    dataset: str = "eyeq"  # that those patients belong to
    remark: str = ""  # for the tables' notes, such as which degradations it has learnt from


class Meta(Strict):
    files: tuple[str, ...] = ()  # that it reads, relative to the working folder or to its own file
    reference: Reference | None = None  # its entry in references.bib


class MethodMeta(Meta):
    label: str
    # "none" is not trained; a "control" neither, and it does not compete; "reference" gets the clean images.
    supervision: Literal["paired", "unpaired", "none", "control", "reference"]
    citation: str = ""
    segmenter: bool = False
    branch: Branch | None = None
    inference: tuple[str, ...] = ()  # settings that training leaves at their defaults
    real: bool = False  # its batches also hold real poor photographs
    spans_batch: str = ""  # why a batch cannot be taken in pieces, if it cannot
    sides: Sides = Sides()
    released: Released | None = None

    @property
    def trained(self) -> bool:
        return self.supervision in ("paired", "unpaired") and not self.released


class MeasurementMeta(Meta):
    pretrained: str | Source | None = None  # weights that are fetched before it runs


class MetricMeta(MeasurementMeta, Column):
    """A function `score` of one image and its reference."""


class TaskColumn(Column):
    """With `each`, a column for every combination of its words.

    These are added to the column's name, and fill the `{key}`s of its label and tables.
    """

    each: dict[str, list[str]] = {}  # noqa: RUF012

    def expanded(self, name: str) -> Iterator[tuple[str, Column]]:
        for words in product(*self.each.values()):
            label, tables = self.label, self.tables
            for key, word in zip(self.each, words, strict=True):
                label = label.replace(f"{{{key}}}", word.replace("_", " "))
                tables = tuple(table.replace(f"{{{key}}}", word) for table in tables)
            yield "_".join([name, *words]), self.model_copy(update={"label": label, "tables": tables})


class TaskMeta(MeasurementMeta):
    """A function `evaluate` of all that a method made of one test set."""

    images: Literal["photographs", "vessels", "probes", "real", "lesions"]
    columns: dict[str, TaskColumn]
    trains: bool = False  # it trains a network, and so is repeated over seeds
    judge: bool = False  # it uses the independent segmenter
    needs: tuple[Need, ...] = ()  # it skips a test set that lacks one of these
    features: str | None = None  # of real photographs, by the function `features` of eval/_NAME.py


class SetScoreMeta(MeasurementMeta, Column):
    """A function `score_set` of the features of all enhanced poor photographs, and those of good ones."""

    features: str
    tables: tuple[str, ...] = ("real",)

    def as_task(self, name: str) -> TaskMeta:
        column = TaskColumn(**self.model_dump(include=set(Column.model_fields)))
        shared = self.model_dump(include={"files", "pretrained", "features"})
        return TaskMeta(images="real", columns={name: column}, needs=("reference",), **shared)
