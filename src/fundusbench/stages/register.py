"""Lay another photograph of the same eye over each poor one, before any method has touched either."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from fundusbench.data.arrays import Part, streamed, write_arrays
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest
from fundusbench.runtime.job import Job
from fundusbench.scoring.registration import Fit, View, register
from fundusbench.stages.requests import Register
from fundusbench.util.files import write_rows

MOST_TRIED = 4  # other photographs of one eye
COLUMNS = ["image", "patient", "eye", "witness", "inliers", "dropped"]


def run(job: Job, request: Register) -> None:
    manifest, poor = Manifest(job.inputs["manifest"]), Part(job.inputs["images"] / "poor")
    photographs, views = {row["image"]: row for row in manifest.part("test")}, defaultdict(list)
    for row in photographs.values():
        views[row["eye"]].append(row["image"])

    def witnessed(name: str) -> tuple[dict[str, object], dict[str, Image]]:
        row = photographs[name]
        tried = [other for other in views[row["eye"]] if row["eye"] and other != name][:MOST_TRIED]
        own, *others = (View.of(*manifest.read(photographs[each])[:2]) for each in [name, *tried])
        fits = [(register(own, view), view, other) for view, other in zip(others, tried, strict=True)]
        alone = Fit(np.eye(3), 0, "no second photograph"), own, ""
        fit, view, witness = max(fits, key=lambda each: (not each[0].fault, each[0].inliers), default=alone)
        image, mask = (shrink(each, request.size) * np.uint8(not fit.fault) for each in fit.warped(view))
        found = {"witness": witness, "inliers": fit.inliers, "dropped": fit.fault}
        return {**row, **found}, {"low": image, "mask": mask}

    rows = []

    def arrays() -> Iterator[dict[str, Image]]:
        for row, each in streamed(witnessed, [row["image"] for row in poor.rows], job.threads):
            rows.append(row)
            yield each

    write_arrays(job.output / "witness", len(poor), arrays())
    write_rows(job.output / "witness/images.csv", COLUMNS, rows)
    dropped = Counter(str(row["dropped"]) for row in rows if row["dropped"])
    lines = [f"{len(rows) - dropped.total():,} of {len(rows):,} poor photographs have a witness"]
    for reason, count in dropped.most_common():
        eyes = dict.fromkeys(str(row["eye"] or row["image"]) for row in rows if row["dropped"] == reason)
        lines.append(f"dropped for {reason}: {count:,}, of the eyes {', '.join(eyes)}")
    job.notes["data"] = lines
    print(f"{job.name}: " + "\n  ".join(lines), file=sys.stderr)
