"""Make the examples for S_N or the audit's judge, from a vessel set's training images and nothing else."""

from collections.abc import Iterator

import numpy as np

from fundusbench.data.arrays import write_arrays
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.degradation.kinds import CODES
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest, shrink_label
from fundusbench.runtime.job import Job
from fundusbench.runtime.recipes import Identity
from fundusbench.stages.degrade import photographs_of, pixels_in
from fundusbench.stages.requests import Augment
from fundusbench.util.files import derived_seed, fingerprint

COPIES = 12  # of each photograph, each in other colours; two in three are also degraded


def run(job: Job, request: Augment) -> None:
    manifest = Manifest(job.inputs["manifest"])
    rows = manifest.part("train")
    write_arrays(job.output, COPIES * len(rows), examples(manifest, derived_seed(request.role), request.size))
    source = fingerprint(job.code, request.model_dump(), photographs_of(rows))
    job.identities["examples"] = Identity(content=pixels_in(job.output), source=source)


def examples(manifest: Manifest, seed: int, size: int) -> Iterator[dict[str, Image]]:
    random = np.random.default_rng(seed)
    for row in manifest.part("train"):
        image, mask, label = manifest.read(row)
        assert label is not None
        for copy in range(COPIES):
            view = recolour(image, random)
            if copy % 3:
                view = render(view, mask, draw(seed + copy, row["image"], CODES[random.integers(len(CODES))]))
            yield {"image": shrink(view, size), "label": shrink_label(label, size)}


def recolour(image: Image, random: np.random.Generator) -> Image:
    """Other cameras and eyes are darker, greener and bluer than those of one vessel set."""
    gain = random.uniform(0.6, 1.15) * random.uniform((0.75, 0.85, 0.7), (1.1, 1.35, 1.7))
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None] ** random.uniform(0.75, 1.25)
    return curves.clip(0, 255).astype(np.uint8)[image, np.arange(3)]
