"""Nested dictionaries of tensors and JSON values, as one safetensors file. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fundusbench.errors import BenchError
from fundusbench.method import Enhancer, Trainable
from fundusbench.util.files import replacing

FORMAT = 1
TENSOR = "$tensor"


def write_state(path: Path, state: dict[str, Any]) -> None:
    """`path` is replaced only by a whole file, so neither a kill nor a full disk can damage it."""
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(tensor: torch.Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        return {TENSOR: name}

    outline = json.dumps({"format": FORMAT, **state}, default=set_aside)
    try:
        with replacing(path) as partial:
            partial.write_bytes(save(tensors, {"fundusbench": outline}))
    except OSError as error:
        raise BenchError(f"cannot write {path}: {error.strerror}. Any earlier copy is intact.") from None


def read_state(path: Path) -> dict[str, Any]:
    def put_back(entry: dict[str, Any]) -> Any:
        if TENSOR not in entry:
            return entry
        tensor = file.get_tensor(entry[TENSOR])
        # In the networks' own layout, an optimiser rounds exactly as it did before it was saved.
        return tensor.clone(memory_format=torch.channels_last if tensor.ndim == 4 else torch.preserve_format)

    try:
        with safe_open(path, "pt") as file:
            state = json.loads((file.metadata() or {})["fundusbench"], object_hook=put_back)
    except (OSError, SafetensorError, KeyError) as error:
        raise BenchError(f"{path} is damaged, or was not written by fundusbench ({error})") from None
    if state["format"] > FORMAT:
        raise BenchError(f"{path} has format {state['format']}: upgrade fundusbench to read it")
    return state


def require_fit(
    saved: Mapping[str, torch.Tensor], needed: Mapping[str, torch.Tensor], path: Path, code: str
) -> None:
    """A tensor that is not in the file would keep its random values."""
    shapes = [{name: tensor.shape for name, tensor in each.items()}.items() for each in (saved, needed)]
    if odd := shapes[0] ^ shapes[1]:
        raise BenchError(
            f"{path} does not fit {code}, which has changed since it was trained (see `{min(odd)[0]}`). "
            "Undo that edit, or train it again."
        )


def load_trained(method: Enhancer, name: str, path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    require_fit(
        weights, method.weights() if isinstance(method, Trainable) else {}, path, f"methods/{name}.py"
    )
    method.load_state_dict(weights, strict=False)


def load_released(method: Enhancer, name: str, path: Path) -> None:
    try:
        method.load_released(path)
    except (SafetensorError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise BenchError(f"{path} is no safetensors file that fits methods/{name}.py ({cause})") from None
