"""What the tables hold. Planning decides it, and the jobs that write them read it."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Final, Literal, Self

from pydantic import Field

from fundusbench.report.references import Reference
from fundusbench.settings import Strict

BASELINE = "identity"  # the row that every other is compared with
PROBES: Final = "probes"  # the audit's altered photographs
DEGRADATIONS: Final = "degradations"  # the same photographs under every kind of degradation

SUPERVISIONS = ["paired", "unpaired", "none", "control", "reference"]  # in the order of the rows

TestKind = Literal["photographs", "pairs", "vessels", "probes", "degradations", "real", "lesions"]
# Good photographs of other patients, second views, graded photographs to learn from, and a training part.
Need = Literal["reference", "views", "grades", "train"]
Digits = Annotated[int, Field(ge=0, le=20)]
LatexLabel = Annotated[str, Field(pattern=r"^[A-Za-z0-9:._-]*$")]


class Column(Strict):
    label: str
    better: Literal["higher", "lower", "neither"]
    digits: Digits = 4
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


class Packed(Strict):
    """Where a row that was not trained here has come from."""

    origin: str  # in a sentence
    job: str = ""  # that unpacks it
    runs: dict[str, str] = Field(default_factory=dict)  # for each of the row's folders, the unpacked one
    holds: list[str] = Field(default_factory=list)  # such as `scores`; any other is made here
    unmeasured: list[str] = Field(default_factory=list)  # as in `scores/lpips`
    pictures: list[str] = Field(default_factory=list)  # the test sets that its first run enhances here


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
    packed: Packed | None = None

    @property
    def key(self) -> str:
        return self.runs[0]

    @property
    def name(self) -> str:
        """Its method and any settings of its own, as in `tpot.lambda_topo=0`."""
        return re.sub(r"(\.packed)?(\.seed\d+)?$", "", self.key.rpartition("/")[2], count=1)

    def folder(self, run: str, what: str) -> str:
        """Of a run's `model`, `scores` or the like, under the results."""
        return f"{self.packed.runs[run] if self.packed and what in self.packed.holds else run}/{what}"

    def is_hashed(self, source: str) -> bool:
        """Whether those scores have hashes for the names of images and patients."""
        return bool(self.packed and source in self.packed.holds)

    def has(self, measure: Measure) -> bool:
        unmeasured = self.packed.unmeasured if self.packed else []
        return measure.test_set not in self.lacks and f"{measure.source}/{measure.field}" not in unmeasured

    def has_pictures(self, test_set: str) -> bool:
        return test_set in self.packed.pictures if self.packed else test_set not in self.lacks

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
    counts: dict[str, int] = Field(default_factory=dict)  # by part, in a pack, which has no images to count


class OwnTable(Strict):
    """One that the config describes."""

    caption: str
    label: LatexLabel
    heading: str  # of the first column
    rows: list[Row]
    groups: list[str]  # of each row
    measures: list[Measure]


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
    own: dict[str, OwnTable] = Field(default_factory=dict)
    references: dict[str, Reference] = Field(default_factory=dict)

    @property
    def all_measures(self) -> list[Measure]:
        further = (measure for measures in self.further.values() for measure in measures)
        return [*self.measures, *further, *self.by_degradation]

    @property
    def all_rows(self) -> list[Row]:
        """Each once."""
        rows: dict[str, Row] = {}
        for row, _ in self.shown():
            rows.setdefault(row.key, row)
        return list(rows.values())

    def shown(self) -> Iterator[tuple[Row, list[Measure]]]:
        """Each row of each table, with the columns in which it has values."""
        tables = [(self.rows, self.all_measures), (self.ablation, self.measures)]
        for rows, measures in [*tables, *((each.rows, each.measures) for each in self.own.values())]:
            for row in rows:
                yield row, [*filter(row.has, measures)]

    def with_rows(self, change: Callable[[Row], Row]) -> Self:
        """With each row of every table changed."""
        own = {
            name: each.model_copy(update={"rows": [*map(change, each.rows)]})
            for name, each in self.own.items()
        }
        rows, ablation = ([*map(change, each)] for each in (self.rows, self.ablation))
        return self.model_copy(update={"rows": rows, "ablation": ablation, "own": own})

    @property
    def table_names(self) -> list[str]:
        """Of those that are written in every format, other than the config's own."""
        small = (name for each in self.measures for name in each.tables if name != "table2")
        further = (f"test_{name}" for name in self.further)
        return list(dict.fromkeys(["table1", *["table2"] * bool(self.ablation), *small, *further]))

    @property
    def photographs(self) -> str:
        return next(iter(self.test_sets))

    @property
    def vessels(self) -> str:
        return list(self.test_sets)[1]

    @property
    def size(self) -> int:
        return self.training.size
