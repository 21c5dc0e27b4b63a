"""Small data sets of drawn retinas."""

from functools import cache

import PIL.Image
from helpers import run_job

from fundusbench.data.images import shrink
from fundusbench.data.sources.manifest import Manifest, shrink_label
from fundusbench.data.synthetic import draw_retina


@cache
def eye(number):
    """A photograph, its label and its mask."""
    retina = draw_retina(0, number, "left")
    return shrink(retina.image, 160), shrink_label(retina.vessels, 160), shrink_label(retina.mask, 160)


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(array).save(path, **options)
    return path


def prepare(folder, description, inputs=None, **request):
    output = folder.with_name(f"{folder.name}.manifest")
    description = description | {"folder": str(folder)}
    return Manifest(run_job("prepare", output, inputs or {}, description=description, **request))


def touch(folder, *names):
    """Files that differ, for tests that open no image."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
