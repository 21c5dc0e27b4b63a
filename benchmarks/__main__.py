"""Time fundusbench beside its peers, on real photographs, and print Markdown tables."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import commands, kernels, laptop, material, steps
from fundusbench.cli.folders import photographs
from fundusbench.runtime.stage import processor

PARTS = ("kernels", "steps", "commands", "laptop")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("drive", type=Path, help="the folder of DRIVE")
    parser.add_argument("camera", type=Path, help="a folder with about a dozen JPEGs, as a camera saved them")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--methods", nargs="+", choices=steps.METHODS, default=steps.METHODS, help="for steps"
    )
    parser.add_argument(
        "--batch-size", type=int, choices=range(1, 17), default=1, metavar="N", help="for steps"
    )
    parser.add_argument("--results", type=Path, default="results/laptop", help="a finished run of `laptop`")
    arguments = parser.parse_args()
    camera = list(photographs(arguments.camera).values())
    print(f"{processor()}, PyTorch {torch.__version__}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if {"kernels", "steps"} & set(arguments.only):
            material.prepare(arguments.drive, folder)
        if "kernels" in arguments.only:
            kernels.run(folder, camera)
        if "steps" in arguments.only:
            steps.run(folder, arguments.methods, arguments.batch_size)
    if "commands" in arguments.only:
        commands.run(arguments.drive, camera)
    if "laptop" in arguments.only:
        laptop.run(arguments.results)


if __name__ == "__main__":
    main()
