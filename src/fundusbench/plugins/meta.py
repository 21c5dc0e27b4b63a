"""What a plug-in declares in its `META`."""

from typing import Literal

from pydantic import PositiveInt

from fundusbench.report.layout import Column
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
    """A method that comes with its weights, and is not trained here. Files are found as `files` are."""

    weights: str
    seen: str | None = None  # a text file with one patient on each line: those that it has learnt from
    dataset: str = "eyeq"  # that those patients belong to


class Meta(Strict):
    files: tuple[str, ...] = ()  # that it reads, relative to the working folder or to its own file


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


class MetricMeta(Meta, Column):
    """A function `score` of one image and its reference."""

    pretrained: str | None = None


class TaskMeta(Meta):
    """A function `evaluate` of all that a method made of one test set."""

    images: Literal["photographs", "vessels", "probes"]
    columns: dict[str, Column]
    trains: bool = False  # it trains a network, and so is repeated over seeds
    judge: bool = False  # it uses the independent segmenter
