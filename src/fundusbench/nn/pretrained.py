"""Pretrained weights, in a cache that the user can move or fill by hand."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from fundusbench.errors import BenchError
from fundusbench.settings import Strict
from fundusbench.util.files import checksum, fingerprint, replacing_shared

if TYPE_CHECKING:
    from torch import Tensor


class Source(Strict):
    """A safetensors file on Hugging Face."""

    repository: str
    file: str = "model.safetensors"
    revision: str | None = Field(default=None, pattern="^[0-9a-f]{40}$")  # a commit, since a branch may move
    sha256: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")  # also checked of a file saved by hand

    @model_validator(mode="after")
    def is_pinned(self) -> Self:
        if not (self.revision or self.sha256):
            raise ValueError("pin the weights with a `revision` or a `sha256`")
        return self


Weights = str | Source | Mapping[str, object]
"""A key of `SOURCES`, or a source of a plug-in's own."""

# Those marked tv_in1k are torchvision's own weights.
SOURCES = {
    "resnet18": Source(
        repository="timm/resnet18.a1_in1k", revision="491b427b45c94c7fb0e78b5474cc919aff584bbf"
    ),
    "resnet34": Source(
        repository="timm/resnet34.tv_in1k", revision="1b7b21cca82ff974d341713f777bf740c2db38c4"
    ),
    "vgg16": Source(repository="timm/vgg16.tv_in1k", revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    # Only training reads it, and a model's recipe holds the checksum of what was read.
    "vgg19": Source.model_construct(repository="timm/vgg19.tv_in1k"),
    "densenet121": Source(
        repository="timm/densenet121.tv_in1k",
        revision="f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        sha256="c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    ),
    "dinov2_small": Source(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
}


def source_of(weights: Weights) -> Source:
    return SOURCES[weights] if isinstance(weights, str) else Source.model_validate(weights)


def name_of(weights: Weights) -> str:
    """Another pin gives another name, so a cache never serves the earlier file."""
    if isinstance(weights, str):
        return weights
    source = source_of(weights)
    return f"{Path(source.repository).name}-{fingerprint(source.model_dump())[:12]}"


def cached(weights: Weights) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "fundusbench")
    return Path(os.environ.get("FUNDUSBENCH_CACHE", default)).expanduser() / f"{name_of(weights)}.safetensors"


def by_hand(weights: Weights) -> str:
    source = source_of(weights)
    address = f"https://huggingface.co/{source.repository}/resolve/{source.revision or 'main'}/{source.file}"
    return f"save {address} as {cached(weights)}"


def fetch(weights: Weights) -> Path:
    source, path = source_of(weights), cached(weights)
    if not path.exists():
        from huggingface_hub import hf_hub_download

        with replacing_shared(path) as partial, tempfile.TemporaryDirectory(dir=partial.parent) as folder:
            try:
                file = hf_hub_download(
                    source.repository, source.file, revision=source.revision, local_dir=folder
                )
                shutil.move(file, partial)
            except Exception as error:  # the hub's client raises those of its HTTP library too
                reason = type(error).__name__
                raise BenchError(
                    f"cannot download {name_of(weights)} ({reason}). Try again, or {by_hand(weights)}"
                ) from None
    if source.sha256 and checksum(path) != source.sha256:
        raise BenchError(
            f"{path} is not the pinned file, whose SHA-256 is {source.sha256}: {by_hand(weights)}"
        )
    return path


def load(weights: Weights) -> "dict[str, Tensor]":
    """Missing weights are an error, because a random network also gives plausible numbers."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(cached(weights))
    except (OSError, SafetensorError):
        raise BenchError(
            f"the {name_of(weights)} weights are missing or damaged: {by_hand(weights)}"
        ) from None
