"""`fundusbench tables`: every table of a pack, with no data set and no torch."""

import tempfile
from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.packs.archive import Pack
from fundusbench.packs.scores import unpacked_scores, write_text
from fundusbench.report.tables import Tables
from fundusbench.util.files import replacing


def tables(path: Path, destination: Path, overwrite: bool) -> None:
    with Pack(path) as pack, tempfile.TemporaryDirectory() as temporary:
        layout, results, made = pack.contents().layout, Path(temporary, "results"), Path(temporary, "tables")
        folders = {
            f"{run}/{each.source}"
            for row, measures in layout.shown()
            for run in row.runs
            for each in measures
        }
        for folder in sorted(folders):
            write_text(results / folder / "scores.csv", unpacked_scores(pack, folder))
        made.mkdir()
        try:
            Tables(results, layout).write(made)
        except (LookupError, ValueError, ArithmeticError) as error:
            raise pack.refusal(f"its tables and scores do not fit together ({error!r:.200})") from None
        files = {destination / each.name: each.read_bytes() for each in sorted(made.iterdir())}

    for file, content in files.items():
        if file.exists() and not overwrite and file.read_bytes() != content:
            raise BenchError(f"{file} is there and would change: choose another folder, or add --overwrite")
    for file, content in files.items():
        with replacing(file) as partial:
            partial.write_bytes(content)
    print(f"Wrote {len(files)} files to {destination}")
