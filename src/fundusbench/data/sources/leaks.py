"""Keeping each picture and each patient in one part.

Patients who share a picture are one person. A person stays in the first of their parts and leaves the
others. Nobody moves, so that training data change only if a leak lies within them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from fundusbench.data.sources.inventory import Entry, Finding
from fundusbench.data.sources.split import FEWEST_TRAINING, Split, divide
from fundusbench.errors import BenchError

RANK = {"train": 0, "inputs": 0, "targets": 1, "validation": 2, "test": 3, "poor_training": 4, "poor_test": 5}
BESIDE = {"poor_training": "inputs", "poor_test": "test"}  # the part whose patients they may share
TESTED = ("test", "poor_test")


class People:
    """The patients of one data set, joined by the pictures that they share."""

    def __init__(self, copies: Iterable[tuple[Entry, Entry]]) -> None:
        self.copy_of: dict[str, str] = {}  # by file
        patients = DisjointSet()
        for one, other in copies:
            self.copy_of.setdefault(one.file, other.file)
            self.copy_of.setdefault(other.file, one.file)
            patients.add(one.patient)
            patients.add(other.patient)
            patients.merge(one.patient, other.patient)
        self.names: dict[str, str] = {}
        for group in patients.subsets():
            self.names |= dict.fromkeys(group, min(group))

    def name(self, patient: str) -> str:
        return self.names.get(patient, patient)

    def renamed(self, entry: Entry) -> Entry:
        return replace(entry, patient=self.name(entry.patient))


def keep_apart(
    entries: list[Entry], people: People, trained_on: Mapping[Entry, str]
) -> tuple[list[Entry], list[Finding]]:
    """The entries that may stay, and why the others may not.

    `trained_on` has the entries that are copies of another data set's training pictures, with those files.
    """
    first: dict[str, Entry] = {}
    for entry in sorted(entries, key=lambda entry: RANK[entry.part]):
        first.setdefault(people.name(entry.patient), entry)
    seen = {
        people.name(entry.patient): f"{entry.file} is a copy of {file}" for entry, file in trained_on.items()
    }

    kept, dropped = [], []
    for entry in entries:
        person, copy = people.name(entry.patient), people.copy_of.get(entry.file)
        home = first[person]
        if entry.part in TESTED and person in seen:
            kind = "photographs left out of test, because a model trains on their picture or patient"
            dropped.append(Finding(kind, entry.file, seen[person]))
        elif RANK[entry.part] > RANK[home.part] and BESIDE.get(entry.part) != home.part:
            kind = (
                f"photographs left out of {entry.part}, because their picture or patient is in another part"
            )
            dropped.append(
                Finding(kind, entry.file, f"a copy of {copy}" if copy else f"the patient of {home.file}")
            )
        else:  # intervals resample the patients of `test`, where one person must not count as two
            kept.append(people.renamed(entry) if entry.part in TESTED else entry)
    return kept, dropped


def divide_people(entries: list[Entry], people: People, split: Split, untested: Set[str]) -> list[Entry]:
    """The split by patient, or by person if `keep_apart` would leave too little of a part."""
    divided = divide(entries, split, untested)
    before = Counter(entry.part for entry in divided)
    after = Counter(entry.part for entry in keep_apart(divided, people, {})[0])
    if all(after[part] >= min(before[part], FEWEST_TRAINING) for part in before):
        return divided
    try:
        return divide([*map(people.renamed, entries)], split, {*map(people.name, untested)})
    except BenchError as error:
        one, other = min(people.copy_of.items())
        raise BenchError(
            f"{len(people.copy_of):,} photographs have a copy, such as {one} and {other}, so {error}"
        ) from None
