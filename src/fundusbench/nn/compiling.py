"""Running generators and losses through `torch.compile`, when the setting `compile` asks for it.

Never mark a critic that has a gradient penalty: compiled code cannot be differentiated twice.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import TypeVar, cast

import torch

from fundusbench.settings import Compile

Function = TypeVar("Function", bound=Callable[..., object])

TORCH_MODES = {"kernels": "default", "cuda-graphs": "reduce-overhead"}
current: ContextVar[Compile] = ContextVar("compile", default="none")


def compilable(function: Function) -> Function:
    """Mark a function of tensors to be compiled in training steps. Elsewhere it runs as it is written."""

    @wraps(function)
    def run(*arguments: object, **keywords: object) -> object:
        chosen = compiled(function, current.get()) if is_wanted() else function
        return chosen(*arguments, **keywords)

    return cast(Function, run)


def is_wanted() -> bool:
    """Whether a marked function, called now, would start compiled code."""
    return not torch.compiler.is_compiling() and current.get() != "none"


@cache
def compiled(function: Function, mode: Compile) -> Function:
    return cast(Function, torch.compile(function, mode=TORCH_MODES[mode], dynamic=False))


@contextmanager
def compiled_step(mode: Compile) -> Iterator[None]:
    """One training step. CUDA graphs reuse the memory of the step before, so keep no tensor of that."""
    if mode == "none":
        yield
        return
    from torch._functorch import config

    torch.compiler.cudagraph_mark_step_begin()
    token = current.set(mode)
    try:
        # By default the backward pass is compiled under autocast, which would undo `full_precision`.
        with config.patch(backward_pass_autocast="off"):
            yield
    finally:
        current.reset(token)
