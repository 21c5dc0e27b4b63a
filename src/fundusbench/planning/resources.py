"""What each job asks of the machine or of Slurm."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fundusbench.planning.config import Config
from fundusbench.runtime.devices import visible_gpus

Wildcards = Any  # Snakemake's own type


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

    def needs(
        self, gigabytes: int, minutes: int, gpu: Callable[[Wildcards], bool] | None = None
    ) -> dict[str, object]:
        """A rule's resources."""

        def gpus(wildcards: Wildcards) -> int:
            return int(bool(gpu and self.has_gpus() and gpu(wildcards)))

        slurm = self.config.slurm
        return {
            "mem_mb": 1000 * gigabytes,
            "runtime": minutes,
            "cpus_per_task": self.config.threads,  # `threads` alone is capped at the login node's cores
            "gpu": gpus,
            "gpu_model": lambda wildcards: slurm.gpu_type if gpus(wildcards) else None,
            "slurm_partition": lambda wildcards: (gpus(wildcards) and slurm.gpu_partition) or slurm.partition,
            "slurm_account": lambda _: slurm.account,
        }
