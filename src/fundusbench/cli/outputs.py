"""`fundusbench outputs`."""

import os
from pathlib import Path

import numpy as np

from fundusbench.data.arrays import parts_in
from fundusbench.data.compressed import read_outputs
from fundusbench.data.images import Image, read_image, write_png
from fundusbench.errors import BenchError
from fundusbench.runtime.provenance import read_provenance
from fundusbench.util.validation import unknown


def outputs(run: Path, destination: Path, chosen: list[str]) -> None:
    """Write what one run made of its test sets, as `destination/<test set>/<part>/<image>.png`."""
    run = Path(os.path.abspath(run))  # noqa: PTH100 (`resolve` would leave the results, if it is a link)
    finished = [folder.name for folder in sorted(run.glob("enhanced/[!.]*/")) if read_provenance(folder)]
    if not finished:
        raise BenchError(f"{run} holds no outputs. Name a run's folder, such as results/demo/runs/tpot.seed0")
    for name in chosen:
        if name not in finished:
            raise BenchError(unknown("test set", name, finished))

    files = {
        destination / name / file: image
        for name in chosen or finished
        for file, image in made(run, name).items()
    }
    present = {path for path in files if os.path.lexists(path)}
    if others := sorted(path for path in present if not shows(path, files[path])):
        raise BenchError(
            f"other files are in the way ({len(others):,}), such as {others[0]}. "
            "Nothing was written: move them, or choose another folder."
        )
    for path, image in files.items():
        if path not in present:
            write_png(path, image)
    print(f"{destination} holds {len(files):,} pictures of {run.name}")


def made(run: Path, test_set: str) -> dict[str, Image]:
    """By file name. Outputs are stored without names, which are in the images that they were made from."""
    folder, results = run / "enhanced" / test_set, run.parents[1]
    record = read_provenance(folder)
    assert record
    images = next(name for name in record.inputs if name.startswith("data/"))
    source = read_provenance(results / images)
    if not source or source.checksum != record.inputs[images]:
        raise BenchError(
            f"{folder} was made from photographs that have changed since. Run the benchmark again."
        )
    return {
        f"{name}/{row['image']}.png": output
        for name, part in parts_in(results / images).items()
        for row, output in zip(part.rows, read_outputs(folder, name).unpacked(), strict=True)
    }


def shows(path: Path, image: Image) -> bool:
    try:
        return np.array_equal(read_image(path), image)
    except (BenchError, OSError):
        return False
