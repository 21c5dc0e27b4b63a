"""A pretend GPU with real values, for machines that have none.

Its tensors report `cuda:0`, so PyTorch's own CUDA autocast, autograd and optimiser paths run, while the CPU
does the arithmetic. It enforces CUDA's rules on devices, and notes each time that the CPU would wait. It says
nothing of cuDNN, real kernels, CUDA's random numbers or speed.

It needs a CUDA build of torch, and g++. It uses private interfaces, and alters its process for good.
"""

from benchmarks.simulated_gpu.device import Gpu
from benchmarks.simulated_gpu.driver import simulated_gpu

__all__ = ["Gpu", "simulated_gpu"]
