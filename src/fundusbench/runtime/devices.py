"""Finding GPUs without torch, and giving each job one of its own."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from fundusbench.errors import BenchError


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as entries for `CUDA_VISIBLE_DEVICES`."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    present = re.findall(r"^GPU (\d+):", listing, re.MULTILINE)
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None or not present:
        return present
    # CUDA reads the list up to its first invalid entry, which is how -1 hides every device.
    return list(takewhile(lambda gpu: gpu and gpu != "-1", map(str.strip, allowed.split(","))))


def no_gpu() -> BenchError:
    return BenchError(
        f"this job asked for a GPU, and {socket.gethostname()} has none that it can use. Check the "
        "driver, CUDA_VISIBLE_DEVICES and `slurm.gpu_partition`, or set `device: cpu`."
    )


@contextmanager
def own_gpu() -> Iterator[str]:
    """Narrow `CUDA_VISIBLE_DEVICES` to one GPU that none of this user's other jobs holds."""
    from filelock import FileLock, Timeout

    gpus = visible_gpus()
    if not gpus:
        raise no_gpu()
    if "SLURM_JOB_ID" in os.environ and len(gpus) == 1:
        yield gpus[0]  # Slurm chose it, and may call every job's device 0
        return
    locks = Path(tempfile.gettempdir(), f"fundusbench-{getpass.getuser()}")
    locks.mkdir(exist_ok=True)
    host = socket.gethostname()  # nodes may share their temporary folder
    while True:
        for gpu in gpus:
            lock = FileLock(locks / f"{host}-gpu-{gpu.replace('/', '-')}")
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                try:
                    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                    yield gpu
                finally:
                    lock.release()
                return
        time.sleep(1)
