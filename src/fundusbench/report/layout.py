"""What the tables hold. Planning decides it, and the jobs that write them read it."""

from typing import Final, Literal

from pydantic import Field, NonNegativeInt

from fundusbench.settings import Strict

BASELINE = "identity"  # the row that every other is compared with
PROBES: Final = "probes"  # the audit's altered photographs
DEGRADATIONS: Final = "degradations"  # the same photographs under every kind of degradation

TestKind = Literal["photographs", "pairs", "vessels", "probes", "degradations", "real", "lesions"]
# Good photographs of other patients, second views, graded photographs to learn from, and a training part.
Need = Literal["reference", "views", "grades", "train"]


class Column(Strict):
    label: str
    better: Literal["higher", "lower", "neither"]
    digits: NonNegativeInt = 4
    tables: tuple[str, ...] = ("table1",)  # any other name than table1 or table2 makes a small table
    share_of: str | None = None  # derived: the share of that column's gap from `identity` to the reference
    definition: str = ""  # a sentence or two, for the report


class Measure(Column):
    """A column, and where its values are."""

    name: str  # in the tables
    test_set: str
    source: str  # the folder of each run whose scores.csv holds it
    field: str  # in that file
    part: str = ""  # if that file holds several
    trains: bool = False  # it comes from a network that a task trains


class Row(Strict):
    method: str
    label: str
    supervision: str
    runs: list[str]  # their folders, one for each seed
    first_phases: list[str] = Field(default_factory=list)  # or whole trainings; rows may share them
    trained: bool = False
    external: bool = False
    samples: int | None = None
    value: float | None = None  # of the setting that Table 2 varies
    shortened: bool = False  # its settings are not those of a full run
    remarks: list[str] = Field(default_factory=list)  # whatever else a reader must know of it
    models: dict[str, str] = Field(default_factory=dict)  # the trainings behind it, and what to call each
    lacks: list[str] = Field(default_factory=list)  # the test sets of which it has no outputs

    @property
    def key(self) -> str:
        return self.runs[0]

    @property
    def is_control(self) -> bool:
        return self.supervision in ("control", "reference")

    @property
    def is_reference(self) -> bool:
        return self.supervision == "reference"


class ImageSet(Strict):
    """A test set, or the training photographs."""

    label: str
    kind: TestKind
    folder: str  # under the results
    size: int
    degradation: str | None
    part: str = "test"
    drawn: bool = False
    trained_on: str = ""  # for a vessel set that is for testing only, the set that its segmenters learn from
    models: dict[str, str] = Field(default_factory=dict)  # as for a row
    remarks: list[str] = Field(default_factory=list)


class Layout(Strict):
    preset: str
    training: ImageSet
    test_sets: dict[str, ImageSet]  # the photographs of Table 1, then the vessel sets, then any others
    measures: list[Measure]  # those of table1.csv
    further: dict[str, list[Measure]]  # by further test set
    by_degradation: list[Measure]
    rows: list[Row]
    setting: str = ""  # the one that Table 2 varies
    ablation: list[Row] = Field(default_factory=list)

    @property
    def photographs(self) -> str:
        return next(iter(self.test_sets))

    @property
    def vessels(self) -> str:
        return list(self.test_sets)[1]

    @property
    def size(self) -> int:
        return self.training.size
