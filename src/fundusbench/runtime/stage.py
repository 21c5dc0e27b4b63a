"""Calling a job's stage, and describing how that went."""

import gc
import importlib
import json
import os
import platform
import sys
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import get_type_hints

from fundusbench.runtime.devices import no_gpu, own_gpu
from fundusbench.runtime.job import Job, PlannedJob
from fundusbench.runtime.provenance import WATCHED, Hardware, Provenance

ALWAYS_RECORDED = ("torch", "numpy")


def perform(planned: PlannedJob, job: Job) -> Provenance:
    """Fill `job.output`. The record that is returned knows nothing yet of the inputs or the files."""
    started, gpu = time.monotonic(), job.device == "cuda"
    os.environ.update((thread_limits if gpu else cpu_environment)(job.threads))
    with own_gpu() if gpu else nullcontext():
        gc.disable()  # importing torch leaves no garbage, so searching for some only takes time
        stage, *_ = (importlib.import_module(root.rpartition(".")[0]) for root in planned.roots)
        gc.freeze()
        gc.enable()
        card = set_up_torch(gpu) if "torch" in planned.libraries else None
        hardware = Hardware(host=platform.node(), cpu=processor(), threads=job.threads, gpu=card)
        if gpu and "torch" in planned.libraries and not planned.model:
            from fundusbench.precision import disable_tf32

            disable_tf32()
        job.output.mkdir(parents=True, exist_ok=True)
        stage.run(job, get_type_hints(stage.run)["request"].model_validate(planned.request))
    (job.output / WATCHED).write_text(json.dumps(job.watched))
    record = Provenance(
        name=planned.name,
        preset=job.results.name,
        code=planned.code,
        settings=planned.request,
        request=planned.digest,
        identities=job.identities,
        versions=versions(planned),
        environment=Path(sys.prefix).name,
        hardware=hardware,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - started, 1),
    )
    return record.model_copy(update=job.notes)


def thread_limits(threads: int) -> dict[str, str]:
    for_torch = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    return for_torch | dict.fromkeys(["OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")


def cpu_environment(threads: int) -> dict[str, str]:
    return thread_limits(threads) | {"CUDA_VISIBLE_DEVICES": ""}


def set_up_torch(gpu: bool) -> str | None:
    """Only jobs that have imported torch pay for it. Returns the GPU's name, if there is one."""
    if not (torch := sys.modules.get("torch")):
        return None
    torch.set_flush_denormal(True)  # vanishing gradients otherwise slow a CPU many times over
    if not gpu:
        return None
    if not torch.cuda.is_available():
        raise no_gpu()
    torch.backends.cudnn.benchmark = True
    return str(torch.cuda.get_device_name())


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())


def versions(planned: PlannedJob) -> dict[str, str]:
    names = sorted({*ALWAYS_RECORDED, *planned.libraries})
    return {"python": platform.python_version()} | dict(filter(None, map(installed, names)))


@cache
def installed(name: str) -> tuple[str, str] | None:
    return next(((found.name.lower(), found.version) for found in metadata.distributions(name=name)), None)
