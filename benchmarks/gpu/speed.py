"""The time and memory of a training step on a GPU, batches and all."""

import gc
import time
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from benchmarks.drawn import NARROW, drawn_training, go_late, paper_segmenter
from benchmarks.peers.steps import as_released
from fundusbench.settings import Compile, Values

Variant = Compile | Literal["released"]

PAPER_SIZE, SMALL_SIZE = 256, 32
TIMED_STEPS = 10  # the same ones for each variant, because CUNSB-RFIE's cost depends on the step's draw
WARM_UP_STEPS = 2
COMPILED_WARM_UP_STEPS = 15  # a CUDA graph is ready at its third run, and WGAN's generator has every fifth


class Speed(NamedTuple):
    seconds: float  # for one step
    gibibytes: float  # the most that PyTorch held
    warm_up: float  # seconds, with any compiling


def measure(name: str, variant: Variant, folder: Path, device: torch.device, small: bool) -> Speed:
    """Late in training, so TPOT has its topology term, and has seen its inputs before."""
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    released = variant == "released"
    torch.backends.cudnn.benchmark = not released
    layout = torch.contiguous_format if released else torch.channels_last
    changes: Values = {"precision": "float32"} if released else {}
    if small:
        training = drawn_training(
            name, {**NARROW[name], **changes, "batch_size": 2}, folder, SMALL_SIZE, device
        )
    else:
        training = drawn_training(name, changes, folder, PAPER_SIZE, device, paper_segmenter(device, layout))
    if variant == "released":
        as_released(training)
    else:
        training.compile = variant

    def seconds_for(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            training.advance()
        training.read_losses()  # waits for the GPU, and fails if a loss is not finite
        return time.perf_counter() - started

    warm_up_steps = WARM_UP_STEPS if training.compile == "none" else COMPILED_WARM_UP_STEPS
    go_late(training)
    training.record.step -= warm_up_steps - 1
    warm_up = seconds_for(warm_up_steps)
    torch.cuda.empty_cache()  # cuDNN tries its algorithms in as much memory as there is
    torch.cuda.reset_peak_memory_stats()
    steps = 1 if small else TIMED_STEPS
    return Speed(seconds_for(steps) / steps, torch.cuda.max_memory_reserved() / 2**30, warm_up)
