"""Copies between the CPU and a GPU that leave the CPU free to queue more work."""

from collections.abc import Callable

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the CPU to `device`. Only from pinned memory does a copy not wait for the GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def fetch(tensor: Tensor) -> Callable[[], Tensor]:
    """Begin a copy to the CPU. The function returned waits for it, and not for work that was queued later."""
    if not tensor.is_cuda:
        return tensor.cpu
    copy, arrival = tensor.to("cpu", non_blocking=True), torch.cuda.Event()
    arrival.record(torch.cuda.current_stream(tensor.device))

    def wait() -> Tensor:
        arrival.synchronize()
        return copy

    return wait
