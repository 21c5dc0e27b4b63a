"""The process in which the trials run."""

import os
import platform
from collections.abc import Callable
from contextlib import nullcontext

import torch

from benchmarks.simulated_gpu import simulated_gpu

THREADS = 4  # as in the `paper` preset


def on_gpu[Result](simulated: bool, trial: Callable[[], Result]) -> Result:
    torch.set_num_threads(min(THREADS, int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1))))
    torch.set_flush_denormal(True)
    with simulated_gpu() if simulated else nullcontext():
        return trial()


def describe() -> str | None:
    """None if there is no GPU."""
    if not torch.cuda.is_available():
        return None
    precision = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return (
        f"{torch.cuda.get_device_name()}, training in {precision}; CPU threads: {torch.get_num_threads()}; "
        f"Python {platform.python_version()}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}"
    )
