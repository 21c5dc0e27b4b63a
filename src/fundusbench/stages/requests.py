"""What planning asks of each stage. These records are light, so that planning imports no stage."""

from fundusbench.data.sources.catalogue import DataSet
from fundusbench.data.sources.split import Split
from fundusbench.settings import Strict


class Prepare(Strict):
    description: DataSet
    split: Split | None = None  # only for the photographs that the methods train on
    barred: list[str] = []  # noqa: RUF012 (patients who may not be tested)
