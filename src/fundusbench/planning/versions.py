"""The versions of the libraries that jobs will use, found without importing them."""

import re
from functools import cache
from importlib import metadata
from pathlib import Path

from fundusbench.util.files import read_text
from fundusbench.util.paths import ROOT

ENVIRONMENT = ROOT / "environment.yml"
DISTRIBUTIONS = {  # of the libraries that are imported by another name
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


@cache
def pinned(environment: Path) -> dict[str, str]:
    pins = re.findall(r"^ *- *(\w[\w.-]*) *==? *([^\s#]+)", read_text(environment), re.MULTILINE)
    return {normalised(name): version for name, version in pins}


def normalised(name: str) -> str:
    return name.lower().replace("_", "-")


@cache
def providers() -> dict[str, list[str]]:
    """This reads every installed library's list of files, so it is the last resort."""
    return dict(metadata.packages_distributions())


@cache
def version(library: str, environment: Path | None) -> tuple[str, str]:
    """A library's distribution and its version: as conda's `environment` pins it, or as installed."""
    name = normalised(DISTRIBUTIONS.get(library, library))
    if environment and name in pinned(environment):
        return name, pinned(environment)[name]
    try:
        return name, metadata.version(name)
    except metadata.PackageNotFoundError:
        return next(((each, metadata.version(each)) for each in providers().get(library, [])), (name, ""))
