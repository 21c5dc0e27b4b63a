"""Scores and histories in a pack.

Every run scores the same images. So their hashed names are stored once, as an index, and each run's
`values.csv` has that index's name on its first line, and then only numbers.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from fundusbench.packs.archive import Pack
from fundusbench.packs.contents import WORD
from fundusbench.report.layout import Measure
from fundusbench.report.names import HASH
from fundusbench.util.files import fingerprint, read_rows

INDEX = {"image": HASH, "patient": HASH, "seed": r"\d{0,10}", "part": r"[\w .-]{0,60}"}
NUMBER = re.compile(r"(-?(\d+(\.\d*)?(e[-+]\d+)?|inf)|nan)?", re.ASCII)
MOST_LINES = 1_000_000
# A longer file has `DIGITS` significant digits. That moves its means by less than a millionth of a value.
MOST_EXACT, DIGITS = 256, 6


def packed_scores(
    path: Path, folder: str, measures: list[Measure], hidden: Callable[[str], str]
) -> dict[str, str]:
    """The members for one scores.csv, of which only what the tables read is kept."""
    rows = read_rows(path)
    present = rows[0] if rows else {"image": "", "patient": ""}
    keys = [key for key in INDEX if key in present]
    wanted = ["failed", *(each.field + suffix for each in measures for suffix in ("", "_count"))]
    fields = [field for field in dict.fromkeys(wanted) if field in present]
    index = as_text(
        [keys, *([hidden(row[key]) if INDEX[key] == HASH else row[key] for key in keys] for row in rows)]
    )
    exact, name = len(rows) <= MOST_EXACT, fingerprint(index)
    values = as_text([[name], fields, *([number(row[field], exact) for field in fields] for row in rows)])
    return {f"index/{name}.csv": index, f"{folder}/values.csv": values}


def packed_history(path: Path) -> str:
    rows = read_rows(path)
    return as_text(
        [[*rows[0]], *([number(each, False) for each in row.values()] for row in rows)] if rows else []
    )


def number(text: str, exact: bool) -> str:
    """An empty cell does not apply, and `nan` could not be measured."""
    try:
        value = float({"True": "1", "False": "0"}.get(text, text))
    except ValueError:
        return text and "nan"
    return f"{value:.0f}" if value.is_integer() else repr(value) if exact else f"{value:.{DIGITS}g}"


def unpacked_scores(pack: Pack, folder: str) -> str:
    """As an ordinary scores.csv, with hashes for names."""
    lines = lines_of(pack, name := f"{folder}/values.csv")
    if len(lines) < 2 or len(lines[0]) != 1 or not re.fullmatch("[0-9a-f]{16}", lines[0][0]):
        raise pack.refusal(f"its {name} is damaged")
    index, values = lines_of(pack, f"index/{lines[0][0]}.csv"), numbers(pack, name, lines[1:])
    if len(index) != len(values) or index[0] not in (
        [*INDEX][:2],
        [*INDEX][:3],
        [*INDEX],
        ["image", "patient", "part"],
    ):
        raise pack.refusal(f"its {name} does not fit its index")
    line = re.compile("\n".join(f"(?:{INDEX[key]})" for key in index[0]))
    if {*INDEX} & {*values[0]} or not all(line.fullmatch("\n".join(each)) for each in index[1:]):
        raise pack.refusal(f"the index of its {name} is damaged")
    return as_text(a + b for a, b in zip(index, values, strict=True))


def unpacked_history(pack: Pack, name: str) -> str:
    """Nothing, unless there is a curve to draw."""
    lines = numbers(pack, name, lines_of(pack, name))
    steps = [line[lines[0].index("step")] for line in lines[1:] if "step" in lines[0]]
    if not all(re.fullmatch(r"\d{1,15}", each) for each in steps):
        raise pack.refusal(f"the steps of its {name} are damaged")
    return as_text(lines) if steps else ""


def numbers(pack: Pack, name: str, lines: list[list[str]]) -> list[list[str]]:
    """`lines`, if they are a header and then nothing but numbers."""
    header = lines[0] if lines else []
    named = all(re.fullmatch(WORD, each.replace("/", " ")) for each in header)
    if len({*header}) < len(header):
        raise pack.refusal(f"its {name} has a column twice")
    if not (
        named and all(len(line) == len(header) and all(map(NUMBER.fullmatch, line)) for line in lines[1:])
    ):
        raise pack.refusal(f"its {name} holds something other than numbers")
    return lines


def lines_of(pack: Pack, name: str) -> list[list[str]]:
    try:
        lines = list(islice(csv.reader(io.StringIO(pack.read(name).decode())), MOST_LINES + 1))
    except (UnicodeDecodeError, csv.Error):
        raise pack.refusal(f"its {name} is damaged") from None
    if len(lines) > MOST_LINES:
        raise pack.refusal(f"its {name} has over {MOST_LINES:,} lines")
    return lines


def as_text(lines: Iterable[Sequence[str]]) -> str:
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(lines)
    return file.getvalue()


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
