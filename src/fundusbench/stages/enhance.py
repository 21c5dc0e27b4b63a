"""Run one method on every held-out image, and save its outputs with 8 bits."""

import time
from collections.abc import Iterator
from typing import Any

import torch

from fundusbench.data.arrays import Part, held_out, write_outputs
from fundusbench.data.images import Image
from fundusbench.method import Enhancer, build, place
from fundusbench.nn.tensors import to_images
from fundusbench.runtime.job import Job, provenance
from fundusbench.training import inference
from fundusbench.training.checkpoint import read_state


def run(job: Job, method: str, settings: dict[str, Any], size: int, source: str) -> None:
    device, sets = torch.device(job.device), dict(job.inputs)
    side = size * settings.get("scale", 1)
    torch.manual_seed(0)
    enhancer = place(build(method, settings, side), device)
    if model := sets.pop("model", None):
        enhancer.load_state_dict(enhancer.state_dict() | read_state(model / "weights.safetensors")["weights"])
    job.notes["training_seconds"] = provenance(model)["training_seconds"] if model else 0
    job.notes["parameters"] = live_parameters(enhancer, side, device)
    seconds = []  # per image, for each batch

    def outputs(part: Part) -> Iterator[Image]:
        for low, mask in inference.batches(part, [source, "mask"], device):
            started = time.perf_counter()
            images = to_images(inference.resized(inference.enhance(enhancer, low, mask), size))
            seconds.append((time.perf_counter() - started) / len(low))
            yield from images

    for name, part in held_out(sets):
        write_outputs(job.output, name, part, outputs(part))
    job.notes["images_per_second"] = 1 / sorted(seconds)[len(seconds) // 2]  # the median ignores warming up


def live_parameters(enhancer: Enhancer, side: int, device: torch.device) -> int:
    """Those that the output depends on, which leaves out critics and the like."""
    parameters = list(enhancer.eval().parameters())
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    if trained and (output := enhancer.enhance(torch.rand(1, 3, side, side, device=device))).requires_grad:
        gradients = torch.autograd.grad(output.sum(), trained, allow_unused=True)
        parameters = [gradient for gradient in gradients if gradient is not None]  # type: ignore[misc]
    return sum(parameter.numel() for parameter in parameters)
