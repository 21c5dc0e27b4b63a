"""Run one method on one test set, and save its outputs with 8 bits."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from fundusbench.data.arrays import Part, parts_in
from fundusbench.data.compressed import CompressedPart, write_outputs
from fundusbench.data.images import Image
from fundusbench.method import Enhancer, build, place
from fundusbench.nn.tensors import to_images
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import provenance
from fundusbench.runtime.released import located, refuse_seen
from fundusbench.stages.requests import Enhance
from fundusbench.training import inference
from fundusbench.training.checkpoint import load_released, load_trained, read_state

NOT_OF_TEST_PATIENTS = ("unchanged", "real")  # the probes from validation, and those for the gallery


def run(job: Job, request: Enhance) -> None:
    device, parts = torch.device(job.device), list(parts_in(job.inputs["images"]).values())
    if request.compressed:
        parts = [CompressedPart(part.folder) for part in parts]
    if request.seen:
        tested = (part for part in parts if part.folder.name not in NOT_OF_TEST_PATIENTS)
        patients = (row["patient"] for part in tested for row in part.rows)
        refuse_seen(request.method, request.seen, patients, job.output.name)
    torch.manual_seed(0)
    enhancer = build(request.method, request.settings, request.side)
    if request.released:
        load_released(enhancer, request.method, located(request.released))
    place(enhancer, device)
    if model := job.inputs.get("model"):
        path = model / "weights.safetensors"
        load_trained(enhancer, request.method, path, read_state(path)["weights"])
        job.notes["training_seconds"] = provenance(model).training_seconds
    else:
        job.notes["training_seconds"] = None if request.released else 0
    job.notes["parameters"] = live_parameters(enhancer, request.padded or request.side, device)
    seconds = []  # per image, for each batch

    def outputs(part: Part) -> Iterator[Image]:
        for low, mask in inference.batches(part, [request.source, "mask"], device):
            started = time.perf_counter()
            output = inference.enhance(enhancer, low, mask, request.padded)
            images = to_images(inference.resized(output, request.size))
            seconds.append((time.perf_counter() - started) / len(low))
            yield from images

    for part in parts:
        write_outputs(job.output, part, outputs(part), job.threads)
    job.notes["images_per_second"] = 1 / sorted(seconds)[len(seconds) // 2]  # the median ignores warming up


def live_parameters(enhancer: Enhancer, side: int, device: torch.device) -> int:
    """Those that `enhance` computes with, which leaves out critics and the like. No graph is built."""
    sizes = {id(parameter): parameter.numel() for parameter in enhancer.parameters()}
    if not sizes:
        return 0
    low = torch.rand(1, 3, side, side, device=device)
    with Operands() as operands:
        inference.raw_output(enhancer, low, torch.ones_like(low[:, :1]))
    # TorchScript hides its operands.
    return sum(sizes[each] for each in sizes.keys() & operands.ids or sizes)


class Operands(TorchFunctionMode):
    """Notes each parameter from which torch computes a tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if any(isinstance(each, torch.Tensor) for each in tree_leaves(result)):
            self.ids |= {id(each) for each in tree_leaves((args, kwargs)) if isinstance(each, nn.Parameter)}
        return result
