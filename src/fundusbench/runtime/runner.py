"""Runs one planned job, and records where its result came from."""

import argparse
import gc
import importlib
import json
import os
import platform
import shutil
import sys
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from fundusbench.errors import BenchError
from fundusbench.runtime.devices import no_gpu, own_gpu
from fundusbench.runtime.job import PROVENANCE, Job, provenance
from fundusbench.runtime.locks import locked
from fundusbench.runtime.source import code_digest
from fundusbench.util.explain import explain
from fundusbench.util.files import checksum, fingerprint, replacing

FORMAT = 1
LIBRARIES = ("torch", "torchvision", "numpy", "scipy", "pillow", "opencv-python-headless", "gudhi", "lpips")
AGAIN = "Run the same command again."


def execute(order: dict[str, Any], threads: int, gpu: bool) -> None:
    """`order` is a planned job, as `Planned.write_order` saves it."""
    if code_digest(*order["modules"]) != order["code"]:
        raise BenchError(f"the code has changed since this run was planned. {AGAIN}")
    inputs, checksums = {}, {}
    for name, (folder, key) in order["inputs"].items():
        inputs[name], record = Path(folder), provenance(Path(folder))
        if record.get("key") != key:
            raise BenchError(f"{folder} was made from other code, settings or data. {AGAIN}")
        checksums[name] = record["checksum"]
    # Keyed by what the inputs hold, so an input that was made again to the same bytes costs nothing.
    state = Path(order["state"], fingerprint(order["code"], order["settings"], checksums))
    job = Job(order["name"], Path(order["output"]), inputs, state, "cuda" if gpu else "cpu", threads)
    origin = {field: order[field] for field in ("name", "code", "settings", "watched")} | {
        "inputs": checksums
    }

    # Snakemake deletes a result before it reruns the job, often needlessly. Hard links keep it at no cost.
    kept = state.with_name("latest")
    with locked(state.parent):
        shutil.rmtree(job.output, ignore_errors=True)
        record = provenance(kept)
        if origin.items() <= record.items() and record["checksum"] == folder_checksum(kept):
            shutil.copytree(kept, job.output, copy_function=os.link)
            print(f"{job.name}: code, settings and data are as before, so the result is too", file=sys.stderr)
        else:
            record = {"format": FORMAT, **origin, **perform(job, order)}
        with replacing(job.output / PROVENANCE) as partial:
            partial.write_text(json.dumps(record | {"key": order["key"]}, indent=1) + "\n")
        shutil.rmtree(kept, ignore_errors=True)
        if order["keep"]:
            with suppress(OSError):  # some file systems have no hard links
                shutil.copytree(job.output, kept, copy_function=os.link)


def perform(job: Job, order: dict[str, Any]) -> dict[str, Any]:
    """Do the work, and describe how it went."""
    started, gpu = time.monotonic(), job.device == "cuda"
    os.environ.update(OMP_NUM_THREADS=str(job.threads), OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with own_gpu() if gpu else nullcontext():
        gc.disable()  # importing torch leaves no garbage, so searching for some only takes time
        module, *_ = map(importlib.import_module, order["modules"])
        gc.freeze()
        gc.enable()
        hardware = {"host": platform.node(), "cpu": processor(), "threads": job.threads} | set_up_torch(gpu)
        job.output.mkdir(parents=True, exist_ok=True)
        if hasattr(module, "Prepare"):
            module.run(job, module.Prepare(**order["settings"]))
        else:
            module.run(job, **order["settings"])
    return {
        "checksum": folder_checksum(job.output),
        "versions": versions(),
        "environment": Path(sys.prefix).name,
        "hardware": hardware,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - started, 1),
        **job.notes,
    }


def folder_checksum(folder: Path) -> str:
    results = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path.name != PROVENANCE)
    return fingerprint([(str(path.relative_to(folder)), checksum(path)) for path in results])


def set_up_torch(gpu: bool) -> dict[str, str]:
    """Only jobs that have imported torch pay for it. Returns the GPU's name, if there is one."""
    if not (torch := sys.modules.get("torch")):
        return {}
    torch.set_flush_denormal(True)  # vanishing gradients otherwise slow a CPU many times over
    if not gpu:
        return {}
    if not torch.cuda.is_available():
        raise no_gpu()
    torch.backends.cudnn.benchmark = True
    return {"gpu": torch.cuda.get_device_name()}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())


def versions() -> dict[str, str]:
    installed = (found for name in LIBRARIES for found in metadata.distributions(name=name))
    return {"python": platform.python_version()} | {found.name: found.version for found in installed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.order.exists():  # a compute node plans again, and has come to another job
        sys.exit(f"Error: code, settings or data have changed since this run was planned. {AGAIN}")
    order = json.loads(arguments.order.read_text())
    try:
        execute(order, arguments.threads, arguments.gpus > 0)
    except Exception as error:
        sys.exit(f"Error in {order['name']}: {explain(error)}")
