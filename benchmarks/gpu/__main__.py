"""Compare a GPU's results with the CPU's, time each method's step, and write a report."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from benchmarks.drawn import NARROW
from benchmarks.gpu import STARTED, agreement, machine, speed
from benchmarks.gpu.report import Report
from benchmarks.gpu.speed import PAPER_SIZE, SMALL_SIZE
from benchmarks.gpu.worker import Missing, Worker

PARTS = ("agreement", "steps", "compiled")  # in the order in which they get the time
# Of the whole time, the most that one trial may take. So a trial that hangs costs the others little.
SHARES = {"agreement": 1 / 8, "steps": 1 / 6, "compiled": 1 / 2}
SECONDS_TO_FINISH = 10


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"), help="a new file")
    parser.add_argument("--minutes", type=float, default=8, help="the most that it may take")
    parser.add_argument("--methods", nargs="+", choices=list(NARROW), default=list(NARROW))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--simulated", action="store_true", help="try this command itself, with no GPU")
    return parser.parse_args()


def trials(arguments: argparse.Namespace, worker: Worker, report: Report, folder: Path) -> Iterator[str]:
    """Adds each result to `report`, and then yields it as a line of progress."""
    methods, simulated = arguments.methods, arguments.simulated

    def run[Result](part: str, trial: Callable[[], Result]) -> Result | Missing:
        return worker.run(partial(machine.on_gpu, simulated, trial), SHARES[part] * 60 * arguments.minutes)

    def timed(part: str, name: str, variant: speed.Variant) -> str:
        trial = partial(speed.measure, name, variant, folder, torch.device("cuda"), small=simulated)
        report.speed[name, variant] = run(part, trial)
        return f"{name}, {variant}: {report.speed[name, variant]}"

    if "agreement" in arguments.only:
        comparisons = {name: partial(agreement.of_method, name, folder, SMALL_SIZE) for name in methods}
        comparisons["segmenter"] = partial(agreement.of_segmenter, SMALL_SIZE)
        comparisons["lpips"] = partial(agreement.of_lpips, SMALL_SIZE)
        for name, compare in comparisons.items():
            report.agreement[name] = run("agreement", compare)
            yield f"{name}: {report.agreement[name]}"
    if "steps" in arguments.only:
        for name in methods:
            yield timed("steps", name, "none")
            yield timed("steps", name, "released")
    if "compiled" in arguments.only and not simulated:  # which cannot run compiled code
        yield from (timed("compiled", name, "cuda-graphs") for name in methods)
        yield from (timed("compiled", name, "kernels") for name in methods)


def main() -> None:
    arguments = parse()
    if arguments.report.exists() or not arguments.report.parent.is_dir():
        sys.exit(f"Error: {arguments.report} exists already, or its folder does not: give another --report")
    worker = Worker(STARTED + 60 * arguments.minutes - SECONDS_TO_FINISH)
    with tempfile.TemporaryDirectory() as folder, closing(worker):
        found = worker.run(
            partial(machine.on_gpu, arguments.simulated, machine.describe), 60 * arguments.minutes
        )
        if found is None:
            sys.exit("Error: PyTorch finds no GPU here. `--simulated` tries this command without one.")
        if isinstance(found, Missing):
            sys.exit(f"Error: the GPU did not answer ({found.reason})")
        networks = f"Published settings, at {PAPER_SIZE} px"
        if arguments.simulated:
            networks = f"**Simulated, so the times mean nothing.** Narrow networks, at {SMALL_SIZE} px"
        report = Report(found, networks)
        for progress in trials(arguments, worker, report, Path(folder)):
            report.minutes = (time.monotonic() - STARTED) / 60
            arguments.report.write_text(str(report), encoding="utf-8")
            print(f"{report.minutes:.1f} min  {progress}", file=sys.stderr, flush=True)
    print(report)
    sys.exit(1 if report.problems() else 0)


if __name__ == "__main__":
    main()
