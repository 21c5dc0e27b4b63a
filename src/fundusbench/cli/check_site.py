"""What `fundusbench check` asks of the machine: its file system, its GPU's driver, and Slurm."""

import math
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from snakemake.iocontainers import ResourceList
from snakemake_executor_plugin_slurm.submit_string import get_submit_command
from snakemake_executor_plugin_slurm.utils import time_to_seconds

from fundusbench.planning import slurm
from fundusbench.planning.plan import Plan
from fundusbench.planning.resources import NEEDS, given, resources
from fundusbench.runtime.locks import is_locked, locked

Finding = tuple[bool, str]  # whether all is well, and what was seen

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
OLDER_MACHINES = "Take a build for this machine: see “Older GPUs and drivers” in docs/cluster.md."


def check_folder(results: Path) -> Iterator[Finding]:
    nearest = next(folder for folder in (results, *results.parents) if folder.exists())
    try:
        with tempfile.TemporaryDirectory(prefix=".check", dir=nearest) as name:
            with locked(folder := Path(name)):
                held = is_locked(folder)
            works = held and not is_locked(folder)
            yield works, f"locks {'work' if works else 'do not work'} in {results}"
            yield True, check_links(folder, results)
    except OSError as error:
        yield False, f"jobs cannot write to {results}: {error.strerror}"


def check_links(folder: Path, results: Path) -> str:
    (folder / "file").touch()
    try:
        (folder / "link").hardlink_to(folder / "file")
    except OSError:
        return f"{results} has no hard links, so a job that reruns needlessly computes its result again"
    return f"hard links work in {results}"


def driver_version() -> str:
    """Empty on a machine without NVIDIA's driver."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    found = re.match(r"\d+[\d.]*", subprocess.run(query, capture_output=True, text=True).stdout)
    return found[0] if found else ""


def check_driver(driver: str, cuda: str | None) -> Finding:
    """`cuda` is the version that torch was built for."""
    if not cuda:
        return False, f"this machine has a GPU, and this build of torch has no CUDA. {OLDER_MACHINES}"
    oldest = OLDEST_DRIVER.get(int(cuda.partition(".")[0]), max(OLDEST_DRIVER.values()))
    if int(driver.partition(".")[0]) < oldest:
        return False, f"torch's CUDA {cuda} needs driver {oldest} or later, not {driver}. {OLDER_MACHINES}"
    return True, f"driver {driver} runs torch's CUDA {cuda}"


def check_kernels(gpu: str, capability: tuple[int, int], built_for: Sequence[str]) -> Finding:
    """A binary (`sm_`) serves later cards of its own generation, and PTX (`compute_`) all later ones."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built_for)):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True, f"torch has kernels for the {gpu}"
    return False, f"this build of torch has no kernels for the {gpu}. {OLDER_MACHINES}"


def check_slurm(plan: Plan) -> Iterator[Finding]:
    """Submits nothing. Jobs that ask for the same are tried once."""
    if fault := slurm.setup_fault():
        yield False, f"Slurm cannot be used here: {fault}"
        return
    config, kinds = plan.config, dict[Request, list[str]]()
    for stage in dict.fromkeys(job.stage for job in plan.jobs.values() if job.stage != "fetch"):
        # Even a training has no GPU when it only copies its model from the store.
        for gpu in sorted({False, NEEDS[stage].gpu and config.device != "cpu"}):
            request = Request.of(given(resources(config, stage, gpu)))
            kinds.setdefault(request, []).append(stage + " with a GPU" * gpu)
    for request, stages in kinds.items():
        if refusal := request.refusal():
            yield False, f"Slurm refuses {', '.join(stages)}: {refusal}\n      {request.command}"
        else:
            yield True, f"Slurm accepts {', '.join(stages)}"


@dataclass(frozen=True)
class Request:
    command: str  # as the executor writes it
    partition: str | None
    minutes: int
    has_qos: bool

    @classmethod
    def of(cls, asked: dict[str, Any]) -> Self:
        job = SimpleNamespace(resources=ResourceList(fromdict=asked), threads=1)
        parameters = {
            "run_uuid": "check",
            "slurm_logfile": "/dev/null",
            "comment_str": "check",
            "workdir": None,
        }
        parameters["account"] = slurm.option("--account", asked.get("slurm_account"))
        parameters["partition"] = slurm.option("--partition", asked.get("slurm_partition"))
        command = get_submit_command(job, parameters) + slurm.gpu_options(job)
        return cls(command, asked.get("slurm_partition"), asked["runtime"], "qos" in asked)

    def refusal(self) -> str:
        words = [*shlex.split(self.command), "--test-only", "--wrap=true"]
        tried = subprocess.run(words, capture_output=True, text=True)
        said = " ".join(tried.stderr.split())
        if tried.returncode and not (slurm.CAP.search(said) and slurm.will_pass(said)):
            return said + ". Set `slurm.max_hours`." * bool(
                re.search("time limit is invalid|WallDuration", said)
            )
        # Slurm may accept a job that is too long for its partition, and never start it. A QOS may allow it.
        if not self.has_qos and self.minutes > (limit := self.longest_minutes()):
            return f"the partition allows only {limit / 60:.3g} hours. Set `slurm.max_hours`."
        return ""

    def longest_minutes(self) -> float:
        listing = slurm.ask("sinfo", "--all", "--noheader", "--format=%P %l") or ""
        chosen = self.partition.split(",") if self.partition else []
        limits = [
            time_to_seconds(limit) / 60 if limit[0].isdigit() else math.inf
            for name, limit in map(str.split, listing.splitlines())
            if (name.rstrip("*") in chosen if chosen else name.endswith("*"))  # the default has a star
        ]
        return max(limits, default=math.inf)
