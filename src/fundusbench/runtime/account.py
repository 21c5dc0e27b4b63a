"""What exactly was run, for the report. It is read from the results' own records, and not from the config."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import JsonValue

from fundusbench.report.layout import Layout, Row
from fundusbench.report.page import MethodRecord, Record, Trained
from fundusbench.runtime.provenance import Provenance, read_provenance
from fundusbench.util.files import checksum, fingerprint
from fundusbench.util.version import VERSION

UNSAID = ("description", "barred", "folder", "file")  # these hold paths, and the names of patients


class Account:
    """Of the scores in the tables, and of all that they were made from."""

    def __init__(self, results: Path, layout: Layout) -> None:
        self.results, self.layout = results, layout
        self.records: dict[str, Provenance] = {}
        self.scored = sorted(
            {
                row.folder(run, each.source)
                for row, measures in layout.shown()
                for run in row.runs
                for each in measures
            }
        )
        for name in self.scored:
            self.follow(name)
        for row in layout.all_rows:  # the scores of a pack do not lead to its models
            for run in row.runs if row.packed else []:
                self.follow(row.folder(run, "model"))

    def record(self, rows: list[Row]) -> Record:
        facts = {
            "Preset": self.layout.preset,
            "Computed (UTC)": self.dates(),
            "Digest of all scores": fingerprint(
                [checksum(self.results / name / "scores.csv") for name in self.scored]
            ),
            "Report written by": f"fundusbench {VERSION}",
            "Hardware": "; ".join(sorted({*map(hardware_of, self.records.values())} - {""})),
            "Libraries": "; ".join(f"{name} {version}" for name, version in self.versions().items()),
        }
        methods = [
            MethodRecord(row.label, row.remarks, self.models(row), self.method_settings(row)) for row in rows
        ]
        return Record(facts, methods, self.shared_settings())

    def follow(self, name: str, expected: str | None = None) -> None:
        """A stored model may be older than the result that now has its input's name."""
        record = None if name in self.records else read_provenance(self.results / name)
        if record and expected in (None, record.checksum):
            self.records[name] = record
            for earlier in record.inputs.items():
                self.follow(*earlier)

    def dates(self) -> str:
        days = sorted({record.finished[:10] for record in self.records.values() if record.finished})
        return " to ".join(dict.fromkeys(days[:1] + days[-1:]))

    def versions(self) -> dict[str, str]:
        found = sorted({pair for record in self.records.values() for pair in record.versions.items()})
        return {name: " and ".join(version for each, version in found if each == name) for name, _ in found}

    def models(self, row: Row) -> list[Trained]:
        records = {run: record for run in row.runs if (record := self.records.get(row.folder(run, "model")))}
        return [
            Trained(
                Path(run).name,
                record.weights if record.files else "not in the pack's record",
                fingerprint(record.recipe.code) if record.recipe else record.code,
                record.finished,
                hardware_of(record),
            )
            for run, record in records.items()
        ]

    def method_settings(self, row: Row) -> dict[str, str]:
        """With every default filled in. A method from elsewhere has its commands instead."""
        test_set = self.layout.photographs
        jobs = {"train": "model", "enhance": f"command_output/{test_set}", "": f"enhanced/{test_set}"}
        found: dict[str, JsonValue] = {}
        for word, name in jobs.items():
            request = record.settings if (record := self.records.get(row.folder(row.key, name))) else {}
            if "command" in request:
                found[word] = request["command"]
            elif isinstance(settings := request.get("settings"), dict):
                found |= settings
        return dict(flattened(found))

    def shared_settings(self) -> dict[str, dict[str, str]]:
        """Of the data, the segmenters and the tasks, which are the same for every row."""
        found = {}
        for name, record in sorted(self.records.items()):
            if not name.startswith("runs/"):
                found[name] = dict(flattened(record.settings))
            elif "/tasks/" in name and isinstance(settings := record.settings.get("settings"), dict):
                found[name.split("/", 2)[2]] = dict(flattened(settings))
        return {name: found[name] for name in sorted(found) if found[name]}


def hardware_of(record: Provenance) -> str:
    return record.hardware.gpu or record.hardware.cpu


def flattened(values: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if key in UNSAID:
            continue
        if isinstance(value, dict):
            yield from flattened(value, prefix if key in ("settings", "parts") else f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)
