"""ImageNet weights, in a cache that the user can move or fill by hand."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from fundusbench.errors import BenchError
from fundusbench.util.files import replacing

if TYPE_CHECKING:
    from torch import Tensor

# Repositories on Hugging Face. Those marked tv_in1k are torchvision's own weights.
SOURCES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "vgg16": "timm/vgg16.tv_in1k",
    "vgg19": "timm/vgg19.tv_in1k",
}
REMOTE_FILE = "model.safetensors"


def cached(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "fundusbench")
    return Path(os.environ.get("FUNDUSBENCH_CACHE", default)).expanduser() / f"{name}.safetensors"


def by_hand(name: str) -> str:
    return f"save https://huggingface.co/{SOURCES[name]}/resolve/main/{REMOTE_FILE} as {cached(name)}"


def fetch(name: str) -> Path:
    if not cached(name).exists():
        from huggingface_hub import hf_hub_download

        with replacing(cached(name)) as partial, tempfile.TemporaryDirectory(dir=partial.parent) as folder:
            try:
                shutil.move(hf_hub_download(SOURCES[name], REMOTE_FILE, local_dir=folder), partial)
            except Exception as error:  # the hub's client raises those of its HTTP library too
                reason = type(error).__name__
                raise BenchError(
                    f"cannot download {name} ({reason}). Try again, or {by_hand(name)}"
                ) from None
    return cached(name)


def load(name: str) -> "dict[str, Tensor]":
    """Missing weights are an error, because a random network also gives plausible numbers."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(cached(name))
    except (OSError, SafetensorError):
        raise BenchError(f"the {name} weights are missing or damaged: {by_hand(name)}") from None
