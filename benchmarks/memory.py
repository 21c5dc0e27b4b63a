"""The GPU memory that each training of the `paper` preset needs, counted on the simulated GPU."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.drawn import NARROW, drawn_training
from benchmarks.simulated_gpu import simulated_gpu
from benchmarks.timing import heading, row
from fundusbench.method import Enhancer, frozen
from fundusbench.planning.config import Config, load_config
from fundusbench.settings import SegmenterSettings
from fundusbench.training import inference
from fundusbench.training.vessels import Segmenter, segmenter_training

CUDA, GIB = torch.device("cuda"), 2**30


def method_peak(name: str, precision: str, paper: Config, folder: Path) -> float:
    """Over a validation and the last steps, in which TPOT has its topology term and logs its gradient."""
    with simulated_gpu(values=False) as gpu:
        size, segmenter = paper.size, frozen(Segmenter(paper.segmenter), CUDA)
        training = drawn_training(name, {"precision": precision}, folder, size, CUDA, segmenter)
        method = training.learner
        assert isinstance(method, Enhancer)
        training.validate = lambda: {"validation": 0.0}  # the real one needs values
        training.record.step = training.steps - getattr(method.settings, "critic_updates", 1) - 1
        while training.record.step < training.steps:
            training.advance()
        side = size * method.settings.scale
        low = torch.empty(inference.BATCH_SIZE, 3, side, side, device=CUDA)
        inference.raw_output(method, low, low[:, :1])
    return gpu.peak / GIB


def segmenter_peak(settings: SegmenterSettings, size: int) -> float:
    example = np.zeros((size, size, 3), np.uint8), np.zeros((size, size), np.uint8)
    with simulated_gpu(values=False) as gpu:
        training = segmenter_training("segmenter", [example], settings, 0, CUDA)
        for _ in range(2):  # the second has the optimiser's state
            training.advance()
    return gpu.peak / GIB


def main() -> None:
    paper = load_config({"preset": "paper"})
    heading("Training", "bfloat16, GiB", "float32, GiB")
    with tempfile.TemporaryDirectory() as folder:
        for name in NARROW:
            peaks = (method_peak(name, each, paper, Path(folder)) for each in ("bfloat16", "float32"))
            row(f"`{name}`", *(f"{peak:.1f}" for peak in peaks))
    segmenters = {"S_N": paper.segmenter, "The audit's segmenter": paper.judge, "U-Net": SegmenterSettings()}
    for label, settings in segmenters.items():
        row(label, "", f"{segmenter_peak(settings, paper.size):.1f}")


if __name__ == "__main__":
    main()
