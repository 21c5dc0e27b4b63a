"""Label tables, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.util.files import read_text


def read_sheet(path: Path, columns: Mapping[str, str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells under the keys of `columns`, whose values are headers."""
    lines = read_text(path).splitlines(keepends=True)
    wanted = {key: plain(header) for key, header in columns.items()}
    for start, line in enumerate(lines):
        for delimiter in ",;\t":
            written = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [plain(cell) for cell in written]
            if set(wanted.values()) <= set(header):
                if twice := [name for name in wanted.values() if header.count(name) > 1]:
                    raise BenchError(f"{path}, line {start + 1}: two columns are called {twice[0]}")
                places = {key: header.index(name) for key, name in wanted.items()}
                repeated = {key: written[place].strip() for key, place in places.items()}
                reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
                for row in reader:
                    row += [""] * len(header)
                    cells = {key: row[place].strip() for key, place in places.items()}
                    if any(cells.values()) and cells != repeated:
                        yield start + 1 + reader.line_num, cells
                return
    raise BenchError(f"{path} has no header row with the columns {', '.join(columns.values())}")


def plain(header: str) -> str:
    return re.sub(r'[\s_"-]+', "_", header.strip(' \t"').casefold()).strip("_")


@cache
def category(cell: str) -> str:
    """One spelling for a code that a spreadsheet may have saved as 2, 2.0 or 2,00."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell.casefold())
