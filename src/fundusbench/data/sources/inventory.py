"""What a data set's folder and tables hold: its photographs, and the reason for all that is not used."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

Lesion = Literal["microaneurysms", "haemorrhages", "hard_exudates", "soft_exudates"]
LESIONS: tuple[Lesion, ...] = get_args(Lesion)


@dataclass(frozen=True)
class Entry:
    """One photograph. Files are relative to the data set's folder."""

    image: str  # its id
    file: str
    patient: str
    part: str = ""
    quality: str = "good"
    grade: str = ""
    label: str = ""
    mask: str = ""
    low: str = ""  # a ready-made poor version of `file`
    eye: str = ""  # photographs that share it are views of one eye
    microaneurysms: str = ""  # a mask for each kind of lesion that the photograph has
    haemorrhages: str = ""
    hard_exudates: str = ""
    soft_exudates: str = ""

    @property
    def files(self) -> list[str]:
        lesions = (getattr(self, kind) for kind in LESIONS)
        return [file for file in (self.file, self.label, self.mask, self.low, *lesions) if file]


@dataclass(frozen=True)
class Finding:
    """Something to tell the user about one file, row or patient."""

    kind: str  # a plural phrase, by which findings are counted
    name: str
    detail: str = ""


@dataclass(frozen=True)
class Inventory:
    """Each file and each row of a table belongs to one of `entries`, or is one of `unused`."""

    entries: list[Entry]
    files: int
    rows: int = 0
    unused: list[Finding] = field(default_factory=list)
    joined: list[Finding] = field(default_factory=list)  # patients who go by several names

    def summary(self) -> list[str]:
        """Lines for the user."""
        rows = f" and {self.rows:,} rows" if self.rows else ""
        good = sum(entry.quality == "good" for entry in self.entries)
        patients = len({entry.patient for entry in self.entries})
        found = f"{len(self.entries):,} photographs of {patients:,} patients"
        graded = f" ({good:,} good)" if good < len(self.entries) else ""
        return [f"{found}{graded}, from {self.files:,} files{rows}", *counted(self.unused + self.joined)]


def counted(findings: Iterable[Finding]) -> list[str]:
    """One line for each kind of finding, with its count and an example."""
    kinds = defaultdict(list)
    for finding in findings:
        kinds[finding.kind].append(finding)
    lines = []
    for kind, (first, *others) in kinds.items():
        example = f"{first.name} ({first.detail})" if first.detail else first.name
        lines.append(f"{kind}: {1 + len(others):,}, {'such as' if others else 'namely'} {example}")
    return lines
