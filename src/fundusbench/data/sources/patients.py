"""Telling when two names are one patient. A patient who has only one name keeps it: it seeds the split."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from fundusbench.data.listing import folded, stem
from fundusbench.data.sources.inventory import Entry, Finding

# An abbreviation counts where it is no piece of a word: in 7_l, 07L, OD7 and smithR, but not in carl.
EYE = re.compile(
    r"(?i:left|right)"
    r"|(?<![^\W\d_])(?i:l|r|od|os)(?![^\W\d_])"
    r"|(?<![A-Z])(?:L|R|OD|OS)(?![a-z]|[A-Z]{2})"
)
LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
SEPARATORS = re.compile(r"[\s_-]+")
NOT_BETWEEN_NUMBERS = re.compile(r"(?<!\d)-|-(?!\d)")


def plain_id(patient: str) -> str:
    """The same for 7 and 007, and for P-07 and p7."""
    return NOT_BETWEEN_NUMBERS.sub("", SEPARATORS.sub("-", LEADING_ZEROS.sub("", folded(patient))))


def without_eye(image: str) -> str:
    """The same for names that differ only by the eye that they mention."""
    either, eyes = EYE.subn("\0", stem(image))
    return plain_id(either) if eyes else image


def join_patients(entries: list[Entry], named: bool) -> tuple[list[Entry], list[Finding]]:
    """Give each patient one name. Unless patients are `named`, an entry's patient is its id."""
    key: Callable[[str], str] = plain_id if named else without_eye
    names = defaultdict(list)
    for patient in sorted({entry.patient for entry in entries}):
        names[key(patient)].append(patient)
    groups = [group for group in names.values() if len(group) > 1]
    first = {name: group[0] for group in groups for name in group[1:]}
    kind = "patients spelt in several ways" if named else "patients whose two eyes were joined by name"
    return (
        [
            replace(entry, patient=first[entry.patient]) if entry.patient in first else entry
            for entry in entries
        ],
        [Finding(kind, " = ".join(group)) for group in groups],
    )
