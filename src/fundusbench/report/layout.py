"""What the tables hold. Planning decides it, and the jobs that write them read it."""

from fundusbench.plugins.discovery import Column
from fundusbench.settings import Strict

BASELINE = "identity"  # the row that every other is compared with


class Measure(Column):
    """A column, and where its values are."""

    name: str  # in the tables
    source: str  # the job of each run whose scores.csv holds it
    field: str  # in that file


class Row(Strict):
    method: str
    label: str
    supervision: str
    runs: list[str]  # one for each seed; the tables' inputs are called `<run>/<source>`
    trained: bool = False
    external: bool = False
    samples: int | None = None
    value: float | None = None  # of the setting that Table 2 varies

    @property
    def key(self) -> str:
        return self.runs[0]

    @property
    def is_control(self) -> bool:
        return self.supervision in ("control", "reference")

    @property
    def is_reference(self) -> bool:
        return self.supervision == "reference"


class Layout(Strict):
    preset: str
    size: int
    datasets: dict[str, str]  # labels by name: the photographs, then the vessel sets
    code: str  # the degradation's type
    seeds: list[int]
    remarks: list[str]  # how this run's methods differ from the published ones
    measures: list[Measure]
    rows: list[Row]
    setting: str = ""  # the one that Table 2 varies
    ablation: list[Row] = []  # noqa: RUF012

    @property
    def photographs(self) -> str:
        return next(iter(self.datasets))
