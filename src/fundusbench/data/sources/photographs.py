"""Data sets of the kind `photographs`: a folder, and perhaps tables of labels."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from fundusbench.data.listing import find_images, folded, stem, walk
from fundusbench.data.sources.description import Description
from fundusbench.data.sources.inventory import Entry, Finding, Inventory
from fundusbench.data.sources.matching import FileIndex, Match, table_pointers
from fundusbench.data.sources.patients import join_patients, plain_id
from fundusbench.data.sources.sheets import SheetRow, category, read_table
from fundusbench.errors import BenchError
from fundusbench.settings import Strict

WORDS = {"good": "good", "usable": "usable", "reject": "reject"}
EYEQ_CODES = {"0": "good", "1": "usable", "2": "reject"}


def spelt_as_cells(qualities: object) -> object:
    """YAML reads the codes 1 and yes as a number and a truth value, but a table's cells are text."""
    if not isinstance(qualities, dict):
        return qualities
    spelt = {}
    for code, quality in qualities.items():
        spelt[category(str(code))] = quality
        if isinstance(code, bool):
            spelt["yes" if code else "no"] = quality
    return spelt


Qualities = Annotated[dict[str, Literal["good", "usable", "reject"]], BeforeValidator(spelt_as_cells)]


class Limit(Strict):
    """The values of a column that make a photograph poor."""

    at_most: float | None = None
    at_least: float | None = None

    def holds(self, value: float) -> bool:
        low, high = self.at_most, self.at_least
        return (low is not None and value <= low) or (high is not None and value >= high)


class Labelled(Description):
    """A folder of photographs. With tables, only those that a table names are used."""

    tables: list[str] = []  # noqa: RUF012
    # A value that is spread over several columns, of which each row fills one, has a list.
    columns: dict[Literal["image", "patient", "quality", "grade", "eye"], str | list[str]] = {}  # noqa: RUF012
    qualities: Qualities = {}  # noqa: RUF012 (what the codes in the quality column mean)
    poor: dict[str, Limit] = {}  # noqa: RUF012 (by column, in place of a quality column)

    def inventory(self) -> Inventory:
        folder, files = Path(self.folder), self.all_files()
        if self.qualities and "quality" not in self.columns:
            raise BenchError("`qualities` needs a column: add `quality` to `columns`")
        if self.poor and "quality" in self.columns:
            raise BenchError("give either a `quality` column or the limits of `poor`")
        if (self.columns or self.poor) and not self.tables:
            raise BenchError(f"`{'columns' if self.columns else 'poor'}` needs a table: add it to `tables`")
        if self.tables:
            images = walk(folder)
            index = FileIndex(folder, images)
            rows = self.read_rows(index)
            entries, unused = self.listed(rows, index)
            listed = {entry.file for entry in entries}
            unused += [Finding("images that no table lists", file) for file in images if file not in listed]
        else:
            entries = [
                Entry(image, file, self.patient_of(image)) for image, file in find_images(folder).items()
            ]
            images, rows, unused = [entry.file for entry in entries], [], []
        known = {*images, *self.tables}
        unused += [Finding("files that are not images", file) for file in files if file not in known]
        entries, joined = join_patients(entries, self.names_patients)
        return Inventory(entries, len(files), len(rows), unused, joined)

    @property
    def names_patients(self) -> bool:
        return bool(self.patient) or "patient" in self.columns

    def read_rows(self, index: FileIndex) -> list[tuple[str, SheetRow]]:
        """Every row, with its table."""
        named = {"image": "image", **self.columns}
        spread = {key: [each] if isinstance(each, str) else each for key, each in named.items()}
        columns = {f"{key} {header}": header for key, headers in spread.items() for header in headers}
        columns |= {"image": spread["image"][0]} | {f"poor {header}": header for header in self.poor}

        def gathered(table: str, row: SheetRow) -> SheetRow:
            cells = dict(row.cells)
            for key, headers in spread.items():
                filled = {category(cell): cell for header in headers if (cell := cells[f"{key} {header}"])}
                if len(filled) > 1:
                    raise BenchError(f"{index.folder / table}, {row.place}: {' and '.join(headers)} disagree")
                cells[key] = next(iter(filled.values()), "")
            return row._replace(cells=cells)

        return [
            (table, gathered(table, row))
            for table in self.tables
            for row in read_table(index.folder / table, columns, index.has)
        ]

    def listed(self, rows: list[tuple[str, SheetRow]], index: FileIndex) -> tuple[list[Entry], list[Finding]]:
        """The photographs that the rows name, and the rows that add none."""
        codes = self.codes({category(row.cells.get("quality", "good")) for _, row in rows})
        pointers = table_pointers({f"{table}/{row.sheet}" for table, row in rows})
        entries: dict[str, Entry] = {}
        unused = []
        for table, row in rows:
            name, place = row.cells["image"], f"{table}, {row.place}"
            try:
                match = index.find(name, pointers[f"{table}/{row.sheet}"])
                if not match:
                    unused.append(Finding("rows that name no image in the folder", name or "a blank", place))
                    continue
                entry = replace(self.entry(match, row.cells, codes), part=self.part_of(table))
                if earlier := entries.get(entry.file):
                    if self.labels(earlier) != self.labels(entry):
                        raise BenchError(f"{name} is listed twice, with different labels")
                    unused.append(Finding("rows that repeat another", name, place))
                if match.exact or not earlier:
                    entries[entry.file] = entry
            except BenchError as error:
                raise BenchError(f"{index.folder / table}, {row.place}: {error}") from None
        return sorted(self.with_distinct_ids(list(entries.values())), key=lambda entry: entry.image), unused

    def codes(self, column: set[str]) -> Mapping[str, str]:
        """The quality that each code stands for."""
        if not self.qualities and "1" in column and "2" not in column:
            raise BenchError(
                f"{Path(self.folder, self.tables[0])}: the column {self.columns['quality']} has no code but "
                "0 and 1, and either may mean good. Say which in the description: "
                "`qualities: {1: good, 0: reject}`, or `qualities: {0: good, 1: reject}`"
            )
        return {**(self.qualities or EYEQ_CODES), **WORDS, **self.qualities}

    def entry(self, match: Match, cells: dict[str, str], codes: Mapping[str, str]) -> Entry:
        quality = codes.get(category(cells.get("quality", "good")))
        if not quality:
            raise BenchError(
                f"the quality is {cells['quality']!r}, not one of {', '.join(codes)}: "
                "mend it, or say what it means under `qualities`"
            )
        if cells.get("patient") == "":
            raise BenchError(f"{cells['image']} has no patient")
        patient = category(cells["patient"]) if "patient" in cells else self.patient_of(match.image)
        if any(limit.holds(number(cells[f"poor {name}"], name)) for name, limit in self.poor.items()):
            quality = "usable"
        grade, eye = category(cells.get("grade", "")), category(cells.get("eye", ""))
        return Entry(match.image, match.file, patient, quality=quality, grade=grade, eye=eye)

    def part_of(self, table: str) -> str:
        """Empty where the benchmark divides the photographs."""
        return ""

    def labels(self, entry: Entry) -> tuple[str, ...]:
        patient = plain_id(entry.patient) if self.names_patients else ""
        return patient, entry.quality, entry.grade, entry.eye, entry.part

    def with_distinct_ids(self, entries: list[Entry]) -> list[Entry]:
        """Where folders repeat each other's names, as when each counts from 1, the paths are the ids."""
        if len({folded(entry.image) for entry in entries}) == len(entries):
            return entries
        paths = [stem(entry.file) for entry in entries]
        if len({folded(path) for path in paths}) < len(paths):
            paths = [entry.file for entry in entries]
        return [
            replace(entry, image=path, patient=entry.patient if self.names_patients else path)
            for entry, path in zip(entries, paths, strict=True)
        ]


class Photographs(Labelled):
    """Its good photographs are degraded, for training or for test."""

    kind: Literal["photographs"]


def number(cell: str, column: str) -> float:
    try:
        if math.isfinite(value := float(cell.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise BenchError(f"{column} is {cell!r}, which is no number")
