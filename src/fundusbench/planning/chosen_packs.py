"""The packs that a config names, and which rows each of them gives."""

import re
from dataclasses import dataclass
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.packs.archive import Pack
from fundusbench.packs.contents import Contents
from fundusbench.planning.config import ChosenPack
from fundusbench.report.layout import Row
from fundusbench.util.validation import unknown


@dataclass(frozen=True)
class OpenedPack:
    choice: ChosenPack
    name: str  # of its folder under packs/
    contents: Contents
    rows: list[Row]

    @property
    def weights(self) -> list[str]:
        return self.contents.weights if self.choice.weights else []


def open_packs(choices: list[ChosenPack]) -> list[OpenedPack]:
    """A method that several have comes from the first."""
    packs: list[OpenedPack] = []
    for choice in choices:
        with Pack(path := Path(choice.file).expanduser()) as pack:
            contents = pack.contents()
        rows = {row.method: row for row in contents.layout.rows}
        for method in {*(choice.methods or [])} - rows.keys():
            raise BenchError(f"packs: {path}: {unknown('method', method, rows)}")
        if (name := re.sub(r"\W", "_", path.stem, flags=re.ASCII)) in (each.name for each in packs):
            raise BenchError(f"packs: two are called {path.stem}, so rename one")
        taken = {row.method for each in packs for row in each.rows}
        chosen = [rows[method] for method in choice.methods or rows if method not in taken]
        packs.append(OpenedPack(choice.model_copy(update={"file": str(path)}), name, contents, chosen))
    return packs
