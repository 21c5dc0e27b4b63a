"""Data sets of the kind `real`: photographs that are enhanced as they are, with no simulator."""

import re
from dataclasses import replace
from typing import Literal

from fundusbench.data.sources.inventory import Entry, Inventory
from fundusbench.data.sources.patients import plain_id
from fundusbench.data.sources.photographs import Labelled, number
from fundusbench.errors import BenchError


class Real(Labelled):
    """Without qualities, every photograph counts as poor."""

    kind: Literal["real"]
    train: list[str] = []  # noqa: RUF012 (those of `tables` that graders learn from; the others are for test)
    eye: re.Pattern[str] | None = None  # its first group is the same in the names of one eye's photographs

    def part_of(self, table: str) -> str:
        return "train" if table in self.train else "test"

    def inventory(self) -> Inventory:
        for table in set(self.train) - set(self.tables):
            raise BenchError(f"`train` names {table}, which is not among `tables`")
        inventory = super().inventory()
        entries = [self.completed(entry) for entry in inventory.entries]
        if not any(entry.part == "test" and entry.quality != "good" for entry in entries):
            raise BenchError(f"{self.folder} has no poor photograph to test on")
        return replace(inventory, entries=entries)

    def completed(self, entry: Entry) -> Entry:
        if entry.grade and not number(entry.grade, f"the grade of {entry.file}").is_integer():
            raise BenchError(f"the grade of {entry.file} is {entry.grade}, and grades are whole numbers")
        eye, patient = entry.eye, entry.patient
        if eye and not self.names_patients:
            raise BenchError("an `eye` column needs the patients: add `patient` to `columns`")
        if eye:
            eye = f"{plain_id(patient)} {eye}"  # the column may hold no more than left and right
        elif self.eye:
            if not (match := self.eye.search(entry.image)):
                raise BenchError(f"the `eye` pattern {self.eye.pattern} finds nothing in {entry.image}")
            eye = match.group(min(1, self.eye.groups))
            # Two views of an eye are never two patients, and a pattern may find only the side.
            eye, patient = (f"{plain_id(patient)} {eye}", patient) if self.names_patients else (eye, eye)
        quality = entry.quality if self.poor or "quality" in self.columns else "usable"
        return replace(entry, patient=patient, part=entry.part or "test", quality=quality, eye=eye)
