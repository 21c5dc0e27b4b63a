"""Check that each photograph can be read and cropped, split the patients, and write the manifest."""

import sys
from dataclasses import fields, replace
from pathlib import Path

from fundusbench.data.arrays import streamed
from fundusbench.data.sources.catalogue import Entry
from fundusbench.data.sources.manifest import SOURCE, read_entry
from fundusbench.data.sources.split import Split, divide, patients_in_order
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Prepare
from fundusbench.util.files import write_rows

REAL_PER_QUALITY = 4  # usable and reject photographs, for the gallery


def run(job: Job, request: Prepare) -> None:
    folder, entries = Path(request.description.folder), request.description.entries()
    if request.description.kind == "photographs":
        entries = choose(job, folder, entries, request.split, set(request.barred))
    else:
        for entry in entries:  # an official split with an image left out would be another benchmark
            read_entry(folder, vars(entry))
    sums = streamed(
        lambda entry: " ".join(job.watch(folder / file) for file in entry.files), entries, job.threads
    )
    rows = (vars(entry) | {"sha256": each} for entry, each in zip(entries, sums, strict=True))
    write_rows(job.output / "manifest.csv", [*(field.name for field in fields(Entry)), "sha256"], rows)
    (job.output / SOURCE).write_text(str(folder), encoding="utf-8")


def choose(
    job: Job, folder: Path, entries: list[Entry], split: Split | None, barred: set[str]
) -> list[Entry]:
    skipped = []

    def readable(candidates: list[Entry], enough: int) -> list[Entry]:
        kept: list[Entry] = []
        for entry, problem in streamed(
            lambda entry: (entry, find_problem(folder, entry)), candidates, job.threads
        ):
            if problem:
                job.watch(folder / entry.file)
                print(f"Left out: {problem}", file=sys.stderr)
                skipped.append(
                    {"file": entry.file, "reason": problem.removeprefix(f"{folder / entry.file}: ")}
                )
            else:
                kept.append(entry)
            if len(kept) == enough:
                break
        return kept

    good = [entry for entry in entries if entry.quality == "good"]
    if split is None:
        tested = [replace(entry, part="test") for entry in readable(good, len(good))]
        if not tested:
            raise BenchError(f"{folder} has no good photograph that can be read")
        write_rows(job.output / "skipped.csv", ["file", "reason"], skipped)
        return tested
    good = [entry for patient in patients_in_order(good, split.seed) for entry in patient]
    good = readable(good, len(good) if split.exact else split.total)
    split.require(len(good), f"Without its unreadable files, {folder}")
    chosen = divide(good, split, barred)

    seen = {entry.patient for entry in chosen if entry.part != "test"}
    for quality in ("usable", "reject"):
        poor = [entry for entry in entries if entry.quality == quality and entry.patient not in seen]
        one_each = [patient[0] for patient in patients_in_order(poor, split.seed)]
        chosen += [replace(entry, part="real") for entry in readable(one_each, REAL_PER_QUALITY)]
    write_rows(job.output / "skipped.csv", ["file", "reason"], skipped)
    return chosen


def find_problem(folder: Path, entry: Entry) -> str:
    try:
        read_entry(folder, vars(entry))
    except BenchError as error:
        return str(error)
    return ""
