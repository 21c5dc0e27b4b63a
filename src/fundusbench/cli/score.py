"""`fundusbench score`."""

import importlib
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from fundusbench.cli.folders import Failures, photographs
from fundusbench.data.field import find_field
from fundusbench.data.images import read_image
from fundusbench.data.listing import folded, stem
from fundusbench.errors import BenchError
from fundusbench.nn import pretrained
from fundusbench.plugins import discovery
from fundusbench.report.formats import inert
from fundusbench.util.files import write_rows


def score(reference: Path, candidate: Path, csv: Path | None, names: list[str]) -> None:
    if csv and (csv.is_dir() or stem(csv.name) != csv.name):
        raise BenchError(f"--csv is {csv}: give a file such as scores.csv")
    metrics = {name: read_metric(name) for name in names}
    functions = {name: importlib.import_module(f"fundusbench.eval.{name}").score for name in metrics}
    failures = Failures()
    pairs = pair(reference, candidate, failures)

    def scores(image: str) -> dict[str, Any]:
        theirs, ours = map(read_image, pairs[image])
        try:
            if ours.shape != theirs.shape:
                sizes = (f"{each.shape[1]}×{each.shape[0]}" for each in (ours, theirs))
                raise BenchError("its size is {}, and its reference's is {}".format(*sizes))
            whole_frame = metrics.keys() <= {"ssim", "psnr"}  # these two score any pictures, retinas or not
            mask = np.ones(theirs.shape[:2], bool) if whole_frame else find_field(theirs).frame_mask() > 0
            return {"image": inert(image)} | {
                name: float(each(ours, theirs, mask)) for name, each in functions.items()
            }
        except BenchError as error:
            raise BenchError(f"{pairs[image][1]}: {error}") from None

    if rows := list(failures.survivors(scores, pairs)):
        print(f"Mean of {len(rows):,} images")
        for name, meta in metrics.items():
            print(f"  {meta.label:<16}{fmean(row[name] for row in rows):.{meta.digits}f}")
        if csv:
            write_rows(csv, ["image", *metrics], rows)
    failures.conclude()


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
    candidates = {folded(image): path for image, path in photographs(candidate).items()}
    pairs = {}
    for image, path in photographs(reference).items():
        if partner := candidates.pop(folded(image), None):
            pairs[image] = path, partner
        else:
            failures.add(f"{path}: {candidate} has no image of that name, or several")
    for path in candidates.values():
        failures.add(f"{path}: {reference} has no image of that name, or several")
    return pairs
