"""One training step of every method at the paper's width and resolution, with its time and memory.

    python benchmarks/paper_steps.py [--batch-size 2] [METHOD ...]

Each method runs in a process of its own, on a GPU if there is one. The step lies in the last quarter of
training and moves every network, so TPOT's has the topology loss. The frozen networks have random
weights, which cost the same time as trained ones.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import torch
import torchvision
from safetensors.torch import save_file

from fundusbench import contract, pretrained
from fundusbench.planning import plugins
from fundusbench.planning.config import load_config


def step(name: str, batch_size: int) -> tuple[float, float]:
    """Seconds, and the peak memory in GiB."""
    torch.set_flush_denormal(True)
    paper, method = load_config({"preset": "paper"}), plugins.read_method(name)
    settings = method.settings({"batch_size": batch_size})
    if trunk := settings["pretrained"]:
        weights = torchvision.models.get_model(trunk).state_dict()
        save_file({key: weights[key] for key in weights if "classifier" not in key}, pretrained.cached(trunk))
        del weights
    gpu = torch.cuda.is_available()
    training = contract.rehearsal(
        method, settings, paper.size, paper.segmenter, torch.device("cuda" if gpu else "cpu")
    )
    training.steps, training.record.step = 100, 79  # every fifth step moves WGAN's generator
    started = time.perf_counter()
    training.advance()
    peak = (
        torch.cuda.max_memory_allocated()
        if gpu
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )
    return time.perf_counter() - started, peak / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--batch-size", type=int, default=2)
    arguments = parser.parse_args()
    names = arguments.methods or [
        name for name in plugins.found("methods") if plugins.read_method(name).meta.trained
    ]
    print("| Method | Seconds | Peak GiB |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        os.environ["FUNDUSBENCH_CACHE"] = cache  # so that random weights never reach the user's cache
        for name in names:
            seconds, memory = pool.submit(step, name, arguments.batch_size).result()
            print(f"| `{name}` | {seconds:.0f} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main()
