"""Finding the file that a row of a label table means, however its path is spelt."""

import filecmp
import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from fundusbench.data.listing import folded, stem
from fundusbench.errors import BenchError

WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")
PARTS = {"train", "test", "val", "valid", "validation"}


class Match(NamedTuple):
    file: str
    image: str  # its id
    exact: bool  # the row has the file's bare name, or its path from the data set's folder


class FileIndex:
    """A folder's images, by name."""

    def __init__(self, folder: Path, files: list[str]) -> None:
        self.folder = folder
        self.named: dict[str, list[str]] = defaultdict(list)
        for file in files:
            self.named[folded(stem(file.rpartition("/")[2]))].append(file)
        self.numbered: dict[str, list[str]] = defaultdict(list)  # a spreadsheet saves 007 as 7
        for name in filter(str.isdecimal, self.named):
            self.numbered[name.lstrip("0") or "0"] += self.named[name]

    def candidates(self, name: str) -> tuple[list[str], bool]:
        """The files that a path may mean, and whether it is spelt as they are."""
        *folders, last = folded(stem(name)).split("/")
        files, exact = self.named.get(last, []), True
        if not files and (number := WHOLE_NUMBER.fullmatch(last)):
            files, exact = self.numbered.get(number[1], []), False
        if not folders:
            return files, exact
        if same := [file for file in files if folders_of(file) == folders]:
            return same, exact
        # The row leaves out some of the file's folders, or else it starts above the data set's folder.
        if within := [file for file in files if is_subsequence(folders, folders_of(file))]:
            return within, False
        above = [file for file in files if ends_with(folders, folders_of(file))]
        deepest = max((file.count("/") for file in above), default=0)
        return [file for file in above if file.count("/") == deepest], False

    def has(self, cell: str) -> bool:
        return bool(self.candidates(plain_path(cell))[0])

    def find(self, cell: str, pointers: set[str]) -> Match | None:
        """The file that a cell names. `pointers` are those of its table."""
        name = plain_path(cell)
        files, exact = self.candidates(name)
        if not files:
            return None
        extended = [file for file in files if len(files) > 1 and ends_with_name(file, name)]
        file = self.choose(cell, extended or files, pointers)
        # Spelt as the file is, and with no more folders than the table gives, so that moving it keeps its id.
        shares_stem = 0 < len(extended) < len(files)
        steps = (file if shares_stem else stem(file)).split("/")
        return Match(file, "/".join(steps[-1 - name.count("/") :]), exact)

    def choose(self, cell: str, files: list[str], pointers: set[str]) -> str:
        """Of files with one name: the one that lies where the table points, or any if they are alike."""
        if len(files) == 1:
            return files[0]
        shared = {file: len(pointers & words(posixpath.dirname(file))) for file in files}
        first, *others = sorted(
            (file for file in files if shared[file] == max(shared.values())), key=lambda file: file.count("/")
        )
        try:
            if all(filecmp.cmp(self.folder / first, self.folder / other, shallow=False) for other in others):
                return first
        except OSError as error:
            raise BenchError(f"cannot read {error.filename}: {error.strerror}") from None
        raise BenchError(
            f"{cell} could be {' or '.join(files)}: give its path, name each table after its folder, "
            "or remove one"
        )


def table_pointers(tables: set[str]) -> dict[str, set[str]]:
    """The words in each table's path that may name its folder: `train` in Label_EyeQ_train.csv.

    Not just any word will do, or labels.csv would point to a folder of masks called labels.
    """
    pointers = {}
    for table in tables:
        others = {word for other in tables - {table} for word in words(other)}
        own = words(table) - others - {"label", "labels"} if others else set()
        pointers[table] = own | (words(table) & PARTS)
    return pointers


def plain_path(cell: str) -> str:
    path = cell.replace("\\", "/")
    return posixpath.normpath(path).lstrip("/") if "/" in path else path


def folders_of(file: str) -> list[str]:
    return folded(file).split("/")[:-1]


def words(path: str) -> set[str]:
    """Train, training and Training Set have a word in common."""
    return {word.removesuffix("ing") for word in re.findall(r"[^\W_]+", folded(path))}


def is_subsequence(some: list[str], whole: list[str]) -> bool:
    rest = iter(whole)
    return all(step in rest for step in some)


def ends_with(whole: list[str], end: list[str]) -> bool:
    return not end or whole[-len(end) :] == end


def ends_with_name(file: str, name: str) -> bool:
    return folded(posixpath.basename(file)) == folded(posixpath.basename(name))
