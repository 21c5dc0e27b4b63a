"""What a pack says of itself. Every name that becomes a path, or a cell of a CSV file, is checked here."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Self

from pydantic import Field, JsonValue, model_validator

from fundusbench.report.layout import SUPERVISIONS, Layout, Measure, Row
from fundusbench.settings import Strict

FORMAT = 1
CONTENTS, IMAGES, SEEN = "pack.json", "images.json", "seen.bin"
REMARKS = "remarks.json"  # beside the unpacked runs: what a reader of the tables must know of them
TRAINING = "(training)"  # among the image sets
WITHHELD = "(withheld)"  # in place of a setting that may be a path
MOST_ROWS, MOST_SEEDS, MOST_COLUMNS, MOST_TABLES = 200, 100, 2000, 200

WORD = r"\w[^/\\\x00-\x1f]{0,150}"  # it can neither leave a folder nor start a formula
RUN = r"runs/\w[\w.=+-]{0,200}"


class Protocol(Strict):
    """How scores are made, as far as planning knows. Both are by name, and then by what to call each fact."""

    test_sets: dict[str, dict[str, JsonValue]]
    measurements: dict[str, dict[str, JsonValue]]


class Maker(Strict):
    """The plug-in behind a row. Another site runs its own copy of it, if that has the same code."""

    plugin: str
    code: str
    settings: dict[str, JsonValue]
    files: str = ""  # a digest of those that it reads, such as released weights


class Contents(Strict):
    format: int = FORMAT
    version: str  # of fundusbench
    date: Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d$")]  # of its latest result
    layout: Layout
    protocol: Protocol
    image_sets: list[str]  # those that IMAGES summarises
    makers: dict[str, Maker]  # by method
    judge: str = ""  # the checksum of its weights
    weights: list[str] = Field(default_factory=list)  # the methods whose weights it has

    @model_validator(mode="after")
    def harmless(self) -> Self:
        layout, own = self.layout, self.layout.own.values()
        lists = [layout.rows, layout.ablation, *(each.rows for each in own)]
        measures = [*layout.all_measures, *(measure for each in own for measure in each.measures)]
        tables = [*layout.table_names, *layout.own]
        require(len(tables) <= MOST_TABLES, f"it has over {MOST_TABLES} tables")
        require(max(map(len, lists)) <= MOST_ROWS, f"a table has over {MOST_ROWS} rows")
        require(len(measures) <= MOST_COLUMNS, f"it has over {MOST_COLUMNS:,} columns")
        require(bool(layout.rows) and len(layout.test_sets) > 1, "it lacks rows or test sets")
        require(all(len(each.groups) == len(each.rows) for each in own), "a row has no group")
        require_like(WORD, [layout.preset, layout.setting or "none", *tables, *layout.test_sets])
        for images in (layout.training, *layout.test_sets.values()):
            require(bool(images.counts) and not images.models, "a test set is not as a pack describes it")
            require(images.trained_on in ("", *layout.test_sets), "a test set is missing")
        for rows in lists:
            for row in rows:
                check_row(row)
        for measure in measures:
            check_measure(measure, layout)
        return self


def check_row(row: Row) -> None:
    require(0 < len(row.runs) <= MOST_SEEDS, f"a row has no run, or over {MOST_SEEDS}")
    require_like(RUN, row.runs)
    require(len({*row.runs}) == len(row.runs), "a row has a run twice")
    require(len(row.first_phases) in (0, len(row.runs)), "a row's trainings do not fit its runs")
    require_like(r"[a-z][a-z0-9_]*", [row.method])
    require(row.supervision in SUPERVISIONS, "a row is of an unknown kind")
    require(row.value is None or row.label == f"{row.value:g}", "a row of Table 2 is not named by its value")
    elsewhere = row.packed and (row.packed.job or row.packed.runs or row.packed.holds or row.packed.pictures)
    require(not (row.models or elsewhere), "a row points to files outside the pack")


def check_measure(measure: Measure, layout: Layout) -> None:
    require_like(f"(tasks/)?{WORD}", [measure.source])
    require_like(WORD, [measure.name, measure.part or "none"])
    require(measure.test_set in layout.test_sets, "a test set is missing")


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def require_like(pattern: str, names: Iterable[str]) -> None:
    for name in names:
        require(bool(re.fullmatch(pattern, name)), f"it may not use the name {name[:80]!r}")


def is_plain(text: str) -> bool:
    return bool(re.fullmatch(r"[\w -]*", text))


def without_paths(value: JsonValue, instead: Callable[[str], str] = lambda _: WITHHELD) -> JsonValue:
    """Settings, with any text withheld that could be the name of a file or a machine."""
    if isinstance(value, dict):
        return {
            key if is_plain(key) else instead(key): without_paths(each, instead)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [without_paths(each, instead) for each in value]
    return instead(value) if isinstance(value, str) and not is_plain(value) else value
