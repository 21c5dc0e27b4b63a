"""What each job asks of the machine or of Slurm, and which jobs go first."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fundusbench.planning.config import Config, Slurm
from fundusbench.runtime.devices import visible_gpus

Wildcards = Any  # Snakemake's own type

GPUS_VARIABLE = "FUNDUSBENCH_GPUS"  # tells a Slurm job how many GPUs were asked for on its behalf
PRIORITY_PER_SEED = 10  # more than any two rules' priorities differ by


@dataclass(frozen=True)
class Need:
    gigabytes: int
    minutes: int | None  # None: as long as the site allows
    gpu: bool = False  # some of its jobs use one


NEEDS = {  # by stage
    "synthesise": Need(2, 30),
    "prepare": Need(4, 120),
    "degrade": Need(4, 120),
    "probe": Need(4, 60),
    "register": Need(4, 120),
    "features": Need(8, 120, gpu=True),
    "augment": Need(4, 60),
    "fetch": Need(2, 60),
    "segmenter": Need(8, 240, gpu=True),
    "train": Need(16, None, gpu=True),
    "enhance": Need(8, 120, gpu=True),
    "score": Need(8, 120, gpu=True),
    "evaluate": Need(8, 240, gpu=True),
    "export": Need(4, 60),
    "command": Need(16, None, gpu=True),
    "collect": Need(4, 60),
    "unpack": Need(4, 60),
    "unpack_weights": Need(2, 30),
    "tables": Need(4, 30),
    "report": Need(8, 60),
}


def minutes(need: Need, slurm: Slurm) -> int:
    asked = need.minutes or 60 * (slurm.training_hours or slurm.max_hours or 24)
    return max(1, round(min(asked, 60 * slurm.max_hours) if slurm.max_hours else asked))


def resources(config: Config, stage: str, gpu: bool) -> dict[str, int | str | None]:
    """Under Snakemake's names. What the config leaves out is left to a profile's default resources."""
    need, slurm = NEEDS[stage], config.slurm
    site = {
        "slurm_account": (slurm.account, slurm.account),  # without a GPU, and with one
        "slurm_partition": (slurm.partition, slurm.gpu_partition or slurm.partition),
        "qos": (slurm.qos, slurm.gpu_qos or slurm.qos),
        "constraint": (None, slurm.constraint),
        "gpu_model": (None, slurm.gpu_type),
        "gres": (None, slurm.gres),
    }
    return {
        "mem_mb": 1000 * need.gigabytes,
        "runtime": minutes(need, slurm),
        "cpus_per_task": config.threads,  # `threads` alone is capped at the login node's cores
        "gpu": int(gpu),
    } | {name: values[gpu] for name, values in site.items() if any(values)}


def given(values: dict[str, int | str | None]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass
class Machine:
    config: Config
    on_cluster: Callable[[], bool]  # a function, because the executor is not known until jobs start

    @cached_property
    def local_gpus(self) -> list[str]:
        return visible_gpus()

    def has_gpus(self) -> bool:
        device = self.config.device
        return device == "cuda" or (device == "auto" and (self.on_cluster() or bool(self.local_gpus)))

    def needs(self, stage: str, gpu: Callable[[Wildcards], bool] | None = None) -> dict[str, object]:
        """A rule's resources."""
        without, with_gpu = (resources(self.config, stage, each) for each in (False, True))
        if not gpu:
            return given(without)
        if GPUS_VARIABLE in os.environ:
            # On the compute node, `gpu` becomes `srun --gpus`. A step inherits `--gres` without being told.
            return {**given(without), "gpu": 0 if self.config.slurm.gres else int(os.environ[GPUS_VARIABLE])}

        def by_job(name: str) -> Callable[[Wildcards], object]:
            return lambda wildcards: (with_gpu if self.has_gpus() and gpu(wildcards) else without)[name]

        return {name: value if value == with_gpu[name] else by_job(name) for name, value in without.items()}

    def priority(self, wildcards: Wildcards) -> int:
        """0 for the first seed and for what has none, and less for each later seed."""
        method, seed = wildcards.run.partition(".")[0], wildcards.run.rpartition(".")[2]
        places = {f"seed{each}": place for place, each in enumerate(self.config.seeds_of(method))}
        return -PRIORITY_PER_SEED * places.get(seed, 0)
