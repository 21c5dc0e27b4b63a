"""Label tables, as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from fundusbench.errors import BenchError
from fundusbench.util.files import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_MEGABYTES = 100

Columns = Mapping[str, str]  # headers, by the key that their cells get
Records = Iterable[tuple[int, list[str]]]  # rows of cells, each with its number


class SheetRow(NamedTuple):
    place: str  # "line 3", or "sheet Train, row 3"
    cells: dict[str, str]
    sheet: str = ""


def read_table(path: Path, columns: Columns, is_image: Callable[[str], bool]) -> list[SheetRow]:
    """The rows below the header. `is_image` tells whether a cell names one of the data set's files."""
    if path.is_file() and path.stat().st_size > MAX_MEGABYTES * 10**6:
        raise BenchError(f"{path} is over the limit of {MAX_MEGABYTES} MB for a table")
    is_workbook = path.suffix.lower() in WORKBOOKS
    rows = read_workbook(path, columns) if is_workbook else read_csv(path, columns, is_image)
    if rows is None:
        raise BenchError(f"{path} has no header row with the columns {', '.join(columns.values())}")
    return rows


def read_workbook(path: Path, columns: Columns) -> list[SheetRow] | None:
    """The rows of every sheet that has the header."""
    try:
        merges = path.suffix.lower() != ".ods"  # calamine reads none from that format
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: sheet_records(book.get_sheet_by_name(name, load_merged_cells=merges))
                for name in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise BenchError(f"cannot read {path} as a workbook: {error}") from None
    tables = []
    for name, values in sheets.items():
        records = enumerate(values, 1)
        for number, record in records:
            if places := find_columns(record, columns, f"{path}, sheet {name}, row {number}"):
                below = pick_cells(records, record, places)
                tables.append([SheetRow(f"sheet {name}, row {row}", cells, name) for row, cells in below])
    return [row for table in tables for row in table] if tables else None


def sheet_records(sheet: CalamineSheet) -> list[list[str]]:
    """The cells as text. One that is merged over several rows, such as a patient's id, is in each."""
    records = [[as_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for record in records[top + 1 : bottom + 1]:
            record[left : left + 1] = records[top][left : left + 1]
    return records


def as_text(cell: object) -> str:
    """A workbook holds the id 7 as 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def read_csv(path: Path, columns: Columns, is_image: Callable[[str], bool]) -> list[SheetRow] | None:
    # The empty line at the end lets a quote that is left open in the last row run on, like any other.
    lines = [f"{line}\n" for line in (*read_text(path).split("\n"), "")]
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            header = split_line(line, delimiter)
            if places := find_columns(header, columns, f"{path}, line {number}"):
                records = csv_records(path, lines, number, delimiter, places["image"], is_image)
                return [SheetRow(f"line {row}", cells) for row, cells in pick_cells(records, header, places)]
    return None


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def csv_records(
    path: Path, lines: list[str], header: int, delimiter: str, column: int, is_image: Callable[[str], bool]
) -> Iterator[tuple[int, list[str]]]:
    """The records after the line `header`. A quoted cell may hold several lines, but no other record."""
    reader = csv.reader(lines[header:], delimiter=delimiter, skipinitialspace=True)
    start = header

    def is_record(line: str) -> bool:
        return any(is_image(cell.strip()) for cell in split_line(line, delimiter)[column : column + 1])

    try:
        for record in reader:
            end = header + reader.line_num
            if end > start + 1:
                # Only here is parsing strict: a stray quote that stays within its line loses nothing.
                list(csv.reader(lines[start:end], delimiter=delimiter, skipinitialspace=True, strict=True))
                if any(map(is_record, lines[start + 1 : end])):
                    raise csv.Error
            yield start + 1, record
            start = end
    except csv.Error:
        raise BenchError(
            f'{path}, line {start + 1}: a cell opens a quote (") and does not close it, '
            f"or has over {csv.field_size_limit():,} characters"
        ) from None


def find_columns(record: list[str], columns: Columns, where: str) -> dict[str, int]:
    """Where each column is, if this record is the header."""
    header = [plain(cell) for cell in record]
    wanted = {key: plain(name) for key, name in columns.items()}
    if not set(wanted.values()) <= set(header):
        return {}
    if twice := [name for name in wanted.values() if header.count(name) > 1]:
        raise BenchError(f"{where}: two columns are called {twice[0]}")
    return {key: header.index(name) for key, name in wanted.items()}


def pick_cells(
    records: Records, header: list[str], places: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The wanted cells of each record that is neither empty nor the header again."""
    repeated = {key: header[place].strip() for key, place in places.items()}
    for number, record in records:
        cells = {key: record[place].strip() if place < len(record) else "" for key, place in places.items()}
        if cells != repeated and any(map(str.strip, record)):
            yield number, cells


def plain(header: str) -> str:
    return re.sub(r'[\s_"-]+', "_", header.strip(' \t"').casefold()).strip("_")


@cache
def category(cell: str) -> str:
    """One spelling for a code that a spreadsheet may have saved as 2, 2.0 or 2,00."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell.casefold())
