"""Check that each photograph can be read and cropped, split the patients, and write the manifest."""

import sys
from collections import Counter
from collections.abc import Set
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fundusbench.data.arrays import streamed
from fundusbench.data.sources.copies import SKETCH, Sketches, find_copies
from fundusbench.data.sources.inventory import Entry, Finding, Inventory, counted
from fundusbench.data.sources.leaks import People, divide_people, keep_apart
from fundusbench.data.sources.manifest import SKETCHES, SOURCE, TRAINING, Manifest, read_sketches
from fundusbench.data.sources.photographs import Labelled
from fundusbench.data.sources.split import Split, choose
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Prepare
from fundusbench.util.files import write_rows


class Picture(NamedTuple):
    entry: Entry
    checksums: str
    sketches: Sketches  # none if it cannot be read, and two for a pair
    problem: str = ""


class Reader:
    """Reads each photograph once, and remembers what it saw."""

    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder = job, folder
        self.pictures: dict[str, Picture] = {}  # by file
        self.unreadable: list[Finding] = []

    def look_at(self, entry: Entry) -> Picture:
        checksums = " ".join(self.job.watch(self.folder / file) for file in entry.files)
        try:
            return Picture(entry, checksums, read_sketches(self.folder, vars(entry)))
        except BenchError as error:
            return Picture(entry, checksums, np.empty(0, SKETCH), str(error))

    def readable(self, entries: list[Entry], enough: int | None = None, whole: bool = False) -> list[Entry]:
        """Those that can be read, until there are `enough`. Of a set that must be `whole`, all or none."""
        kept: list[Entry] = []
        for picture in streamed(self.look_at, entries, self.job.threads):
            file = picture.entry.file
            if not picture.problem:
                self.pictures[file] = picture
                kept.append(picture.entry)
            elif whole:
                raise BenchError(picture.problem)
            else:
                print(f"Left out: {picture.problem}", file=sys.stderr)
                cause = picture.problem.removeprefix(f"{self.folder / file}: ")
                self.unreadable.append(Finding("photographs that cannot be read", file, cause))
            if len(kept) == enough:
                break
        return kept

    def copies(self, others: list[Manifest]) -> tuple[People, dict[Entry, str]]:
        """The copies among what was read, and what is a copy of a picture that `others` train on."""
        entries = [picture.entry for picture in self.pictures.values() for _ in picture.sketches]
        foreign = [str(other.source / row["file"]) for other in others for row in other.training()]
        sketches = [picture.sketches for picture in self.pictures.values()]
        sketches += [other.training_sketches(self.job.threads) for other in others]
        within, trained_on = [], {}
        for one, other in find_copies(np.concatenate(sketches)):
            if one < len(entries) <= other:
                trained_on[entries[one]] = foreign[other - len(entries)]
            elif other < len(entries) and entries[one] != entries[other]:
                within.append((entries[one], entries[other]))
        return People(within), trained_on

    def divide(self, good: list[Entry], split: Split, barred: Set[str]) -> list[Entry]:
        """The split of those that have been read."""
        split.require(len(good), f"Without its unreadable files, {self.folder}")
        return divide_people(good, self.copies([])[0], split, barred)


def run(job: Job, request: Prepare) -> None:
    description = request.description
    reader, inventory = Reader(job, Path(description.folder)), description.inventory()
    for table in description.tables if isinstance(description, Labelled) else []:
        job.watch(reader.folder / table)
    if description.kind == "photographs":
        entries = in_parts(reader, inventory.entries, request.split, set(request.barred))
    else:  # an official split with an image left out would be another one, but a poor one may show nothing
        entries = reader.readable(inventory.entries, whole=description.kind != "real")

    others = [Manifest(job.inputs[name]) for name in ("trained_on", "first_vessels") if name in job.inputs]
    people, trained_on = reader.copies(others)
    entries, leaks = keep_apart(entries, people, trained_on)
    account(job, inventory, entries, reader.unreadable + leaks, people)
    if not any(entry.part == "test" for entry in entries):
        raise BenchError(f"{reader.folder} has nothing left to test on: {'; '.join(counted(leaks))}")
    write_manifest(job.output, reader, entries)


def in_parts(reader: Reader, entries: list[Entry], split: Split | None, barred: set[str]) -> list[Entry]:
    """The photographs that are used, each with its part. Without a split, all good ones are for testing."""
    if split:
        return choose(entries, split, barred, reader.readable, reader.divide)
    if tested := reader.readable([entry for entry in entries if entry.quality == "good"]):
        return [replace(entry, part="test") for entry in tested]
    raise BenchError(f"{reader.folder} has no good photograph that can be read")


def account(
    job: Job, inventory: Inventory, used: list[Entry], skipped: list[Finding], people: People
) -> None:
    """Say what became of every file and row: in the log, in the provenance, and one by one in two lists."""
    settled = {entry.file for entry in used} | {finding.name for finding in skipped}
    spare = [
        Finding(f"{entry.quality} photographs that are not needed", entry.file)
        for entry in inventory.entries
        if entry.file not in settled
    ]
    copies = [Finding("photographs that have a copy", *files) for files in sorted(people.copy_of.items())]
    parts = Counter(entry.part for entry in used)
    lines = [
        *inventory.summary(),
        *counted(copies + skipped + spare),
        f"used: {', '.join(f'{count:,} in {part}' for part, count in parts.items()) or 'none'}",
    ]
    job.notes["data"] = lines
    print(f"{job.name}: " + "\n  ".join(lines), file=sys.stderr)
    for name, findings in (("skipped.csv", skipped), ("unused.csv", inventory.unused + spare)):
        rows = (
            {"file": each.name, "reason": each.detail or each.kind, "kind": each.kind} for each in findings
        )
        write_rows(job.output / name, ["file", "reason", "kind"], rows)


def write_manifest(output: Path, reader: Reader, entries: list[Entry]) -> None:
    rows = (vars(entry) | {"sha256": reader.pictures[entry.file].checksums} for entry in entries)
    write_rows(output / "manifest.csv", [*(field.name for field in fields(Entry)), "sha256"], rows)
    sketches = [reader.pictures[entry.file].sketches[0] for entry in entries if entry.part in TRAINING]
    np.save(output / SKETCHES, np.array(sketches, SKETCH))
    (output / SOURCE).write_text(str(reader.folder), encoding="utf-8")
