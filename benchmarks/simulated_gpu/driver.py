"""Making PyTorch believe in the simulated GPU."""

import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.optim.optimizer import _foreach_supported_types

from benchmarks.simulated_gpu.device import Gpu, OnGpu


@cache
def install() -> None:
    home, source = Path(torch.__file__).parent, Path(__file__).with_name("no_driver.cpp")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "no_driver.so")
        build = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{home}/include", str(source), f"-o{library}"]
        subprocess.run([*build, f"-L{home}/lib", "-lc10", "-ltorch_cpu"], check=True)
        ctypes.CDLL(str(library)).install()
    torch._C._ensureCUDADeviceGuardSet()  # as FakeTensorMode does when there is no driver
    torch._C._set_only_lift_cpu_tensors(True)
    _foreach_supported_types.append(OnGpu)  # optimisers then take the path that they take on CUDA
    torch.backends.cudnn.enabled = False


def plain_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Choosing a fused kernel asks cuDNN. This holds every score, and so takes more memory than one."""
    return torch._scaled_dot_product_attention_math(query, key, value)[0]


@contextmanager
def simulated_gpu(values: bool = True) -> Iterator[Gpu]:
    """Within it, and in this thread, `cuda` is a device."""
    install()
    gpu = Gpu(values)
    stand_ins = {
        "is_available": lambda: True,
        "_lazy_init": lambda: None,
        "current_device": lambda: 0,
        "current_stream": lambda *_: None,
        "get_device_name": lambda *_: "Simulated GPU",
        "is_bf16_supported": lambda **_: True,
        "is_current_stream_capturing": lambda: False,
        "synchronize": lambda *_: gpu.wait("synchronize"),
        "Event": lambda: SimpleNamespace(record=lambda _: None, synchronize=lambda: gpu.wait("event")),
        "empty_cache": lambda: None,
        "reset_peak_memory_stats": lambda: setattr(gpu, "peak", gpu.allocated),
        "max_memory_allocated": lambda: gpu.peak,
        "max_memory_reserved": lambda: gpu.peak,
    }
    with (
        mock.patch.dict(vars(torch.cuda), stand_ins),
        mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: gpu.pin(tensor)),
        mock.patch("torch.nn.functional.scaled_dot_product_attention", plain_attention),
        torch.autograd.set_multithreading_enabled(False),
        gpu,
    ):
        yield gpu
