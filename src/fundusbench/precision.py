"""Mixed precision. Weights, momenta, validation and scores stay in float32 whatever is chosen here."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., object])


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` asks for hardware that computes in bfloat16, since emulating it is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def disable_tf32() -> ExitStack:
    """For all that is scored. By default, a GPU's float32 convolutions keep only 10 bits of their inputs.

    A plain call holds for the rest of the process. In a `with` statement, it holds for the block.
    """
    cudnn, products = torch.backends.cudnn, torch.backends.cuda.matmul
    earlier = ExitStack()
    # PyTorch has two interfaces to this. Reading the older can raise, and writing it sets both.
    for backend, operation in ((cudnn, cudnn.conv), (products, products)):  # type: ignore[attr-defined]
        earlier.callback(setattr, backend, "allow_tf32", operation.fp32_precision == "tf32")
        backend.allow_tf32 = False  # type: ignore[union-attr]
    return earlier


def default_tf32() -> ExitStack:
    """For a training within a job that scores: TF32 in convolutions alone, as PyTorch has it by default."""
    earlier = disable_tf32()
    torch.backends.cudnn.allow_tf32 = True
    return earlier


def full_precision(function: Function) -> Function:
    """For a function of tensors that takes small differences of large numbers, as a variance does."""

    @wraps(function)
    def precise(*arguments: object) -> object:
        device = next(each.device for each in arguments if isinstance(each, Tensor))
        with torch.autocast(device.type, enabled=False):
            return function(*map(widened, arguments))

    return cast(Function, precise)


def widened(value: object) -> object:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value
