"""What planning asks of each stage. These records are light, so that planning imports no stage."""

from fundusbench.data.sources.catalogue import DataSet
from fundusbench.data.sources.split import Split
from fundusbench.settings import Strict


class Prepare(Strict):
    """List a data set's photographs, each in its part.

    A further test set has the input `trained_on`, the manifest of the photographs that methods train on.
    A vessel set other than the first also has `first_vessels`, the manifest of the first.
    """

    description: DataSet
    split: Split | None = None  # only for the photographs that the methods train on
    barred: list[str] = []  # noqa: RUF012 (patients who may not be tested)
