"""`fundusbench score`."""

import importlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from types import ModuleType

import numpy as np

from fundusbench.cli.folders import Failures, photographs
from fundusbench.data.field import find_field
from fundusbench.data.formats.colour import eight_bits, sixteen_bits
from fundusbench.data.formats.stored import Pixels
from fundusbench.data.images import naming, read_pixels
from fundusbench.data.listing import folded, stem
from fundusbench.errors import BenchError
from fundusbench.nn import pretrained
from fundusbench.plugins import discovery
from fundusbench.report.formats import inert
from fundusbench.scoring.fidelity import Mask
from fundusbench.scoring.metrics import measured
from fundusbench.util.files import write_rows


@dataclass(frozen=True)
class Scores:
    image: str
    values: dict[str, float]  # by metric, without those that gave no finite value


def score(
    reference: Path, candidate: Path, csv: Path | None, names: list[str], bits: int | None = None
) -> None:
    if csv:
        check_csv(csv)
    metrics = {name: read_metric(name) for name in names}
    modules = {name: importlib.import_module(f"fundusbench.eval.{name}") for name in metrics}
    failures = Failures()
    pairs = pair(reference, candidate, failures)

    def scores(image: str) -> Scores:
        theirs, ours = (read_pixels(path, bits=bits) for path in pairs[image])
        whole_frame = metrics.keys() <= {"ssim", "psnr"}  # these two score any pictures, retinas or not
        with naming(pairs[image][0]):
            mask = (
                np.ones(theirs.shape[:2], bool)
                if whole_frame
                else find_field(eight_bits(theirs)).frame_mask() > 0
            )
        with naming(pairs[image][1]):
            if ours.shape != theirs.shape:
                sizes = (f"{each.shape[1]}×{each.shape[0]}" for each in (ours, theirs))
                raise BenchError("its size is {}, and its reference's is {}".format(*sizes))
            values = {name: measure(name, module, ours, theirs, mask) for name, module in modules.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                failures.add(f"{pairs[image][1]}: {name} gave {value}")
        return Scores(image, {name: value for name, value in values.items() if math.isfinite(value)})

    if rows := list(failures.survivors(scores, pairs)):
        print(f"Mean of {len(rows):,} images")
        for name, meta in metrics.items():
            print(f"  {meta.label:<16}{mean(rows, name, meta.digits)}")
        if csv:
            write_rows(csv, ["image", *metrics], ({"image": inert(row.image), **row.values} for row in rows))
    failures.conclude()


def measure(name: str, metric: ModuleType, candidate: Pixels, reference: Pixels, mask: Mask) -> float:
    """A metric gets 8 bits, unless its file sets `FULL_DEPTH`."""
    deep = getattr(metric, "FULL_DEPTH", False) and np.uint16 in (candidate.dtype, reference.dtype)
    convert = sixteen_bits if deep else eight_bits
    return measured(name, metric.score, convert(candidate), convert(reference), mask)


def mean(rows: list[Scores], name: str, digits: int) -> str:
    """A mean of just the images that have a value would flatter the candidate that fails most."""
    values = [row.values[name] for row in rows if name in row.values]
    if len(values) < len(rows):
        return f"no mean: only {len(values):,} of {len(rows):,} images have a value"
    return f"{fmean(values):.{digits}f}"


def check_csv(csv: Path) -> None:
    if csv.is_dir() or stem(csv.name) != csv.name:
        raise BenchError(f"--csv is {csv}: give a file such as scores.csv")
    if os.path.lexists(csv) and not (csv.is_file() and is_replaceable(csv)):
        raise BenchError(f"--csv is {csv}, which this command did not write: move it, or give another name")


def is_replaceable(csv: Path) -> bool:
    """Whether it is empty, or has this command's columns and no others."""
    with csv.open("rb") as file:
        header = file.readline(10_000).decode(errors="replace")
    columns = header.removesuffix("\n").split(",")
    return not header or (
        columns[:3] == ["image", "ssim", "psnr"] and {*columns[3:]} <= {*discovery.found("eval")}
    )


def read_metric(name: str) -> discovery.MetricMeta:
    (plugin, *_) = discovery.choose(
        "metric", [name], [*discovery.found("eval")], discovery.read_measurement
    ).values()
    if not isinstance(plugin.meta, discovery.MetricMeta):
        raise BenchError(f"{plugin.name} is a task of the whole benchmark, and cannot score two folders")
    if plugin.meta.pretrained:
        pretrained.fetch(plugin.meta.pretrained)
    return plugin.meta


def pair(reference: Path, candidate: Path, failures: Failures) -> dict[str, tuple[Path, Path]]:
    if reference.is_file() and candidate.is_file():
        return {stem(reference.name): (reference, candidate)}
    candidates = {folded(image): path for image, path in photographs(candidate, failures).items()}
    pairs = {}
    for image, path in photographs(reference, failures).items():
        if partner := candidates.pop(folded(image), None):
            pairs[image] = path, partner
        else:
            failures.add(f"{path}: {candidate} has no image of that name, or several")
    for path in candidates.values():
        failures.add(f"{path}: {reference} has no image of that name, or several")
    return pairs
