"""Run one method on one test set, and save its outputs with 8 bits."""

import time
from collections.abc import Iterator

import torch

from fundusbench.data.arrays import Part, parts_in, write_outputs
from fundusbench.data.images import Image
from fundusbench.method import Enhancer, build, place
from fundusbench.nn.tensors import to_images
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.stages.requests import Enhance
from fundusbench.training import inference
from fundusbench.training.checkpoint import load_trained, read_state


def run(job: Job, request: Enhance) -> None:
    device = torch.device(job.device)
    torch.manual_seed(0)
    enhancer = place(build(request.method, request.settings, request.side), device)
    if model := job.inputs.get("model"):
        path = model / "weights.safetensors"
        load_trained(enhancer, request.method, path, read_state(path)["weights"])
    job.notes["training_seconds"] = provenance(model).training_seconds if model else 0
    job.notes["parameters"] = live_parameters(enhancer, request.side, device)
    seconds = []  # per image, for each batch

    def outputs(part: Part) -> Iterator[Image]:
        for low, mask in inference.batches(part, [request.source, "mask"], device):
            started = time.perf_counter()
            images = to_images(inference.resized(inference.enhance(enhancer, low, mask), request.size))
            seconds.append((time.perf_counter() - started) / len(low))
            yield from images

    for part in parts_in(job.inputs["images"]).values():
        write_outputs(job.output, part, outputs(part))
    job.notes["images_per_second"] = 1 / sorted(seconds)[len(seconds) // 2]  # the median ignores warming up


def live_parameters(enhancer: Enhancer, side: int, device: torch.device) -> int:
    """Those that the output depends on, which leaves out critics and the like."""
    parameters = list(enhancer.eval().parameters())
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    output = enhancer.enhance(torch.rand(1, 3, side, side, device=device)) if trained else None
    if isinstance(output, torch.Tensor) and output.requires_grad:
        gradients = torch.autograd.grad(output.sum(), trained, allow_unused=True)
        parameters = [gradient for gradient in gradients if gradient is not None]  # type: ignore[misc]
    return sum(parameter.numel() for parameter in parameters)
