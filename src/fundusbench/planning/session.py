"""The plan, as Snakemake's rules see it."""

import shutil
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.planning.external import export
from fundusbench.planning.jobs import Planned
from fundusbench.planning.plan import Plan
from fundusbench.planning.tables import plan_tables
from fundusbench.runtime.devices import visible_gpus
from fundusbench.runtime.job import provenance
from fundusbench.runtime.source import reached
from fundusbench.stages.fetch import stamp
from fundusbench.util.paths import ROOT


class Session:
    """`in_charge` is false on a compute node, where Snakemake plans again to run a single job."""

    def __init__(
        self,
        overrides: dict[str, Any],
        in_charge: bool,
        dry_run: bool,
        on_cluster: Callable[[], bool],
        use_conda: bool,
    ) -> None:
        self.config = config = load_config(overrides)
        self.on_cluster, self.use_conda = on_cluster, use_conda
        if in_charge:
            print(
                f"fundusbench: running the preset `{config.preset}`. Choose demo, laptop or paper with "
                "`preset:` in config/config.yaml, `--config preset=NAME` or `fundusbench run --preset NAME`.",
                file=sys.stderr,
            )
        plan = Plan(config)
        plan_tables(plan)
        self.wanted = list(plan.jobs.values())
        export(plan)  # made only on request, or for a method that needs it
        self.jobs = plan.jobs

        own = {
            name: each.conda for name, each in config.external.items() if each.conda and name in plan.methods
        }
        if own and not use_conda:
            raise BenchError(f"the method {min(own)} has its own conda environment: add --use-conda")
        self.environments = {name: str(Path(file).resolve()) for name, file in own.items()}
        self.environments["fundusbench"] = str(ROOT / "environment.yml")
        if in_charge and not dry_run:
            for job in self.jobs.values():
                job.expire()
                if job.rule == "fetch" and provenance(job.output).get("stamp") != stamp(
                    job.settings["weights"]
                ):
                    shutil.rmtree(job.output, ignore_errors=True)  # the cache has moved, or has other weights

    def job(self, pattern: str, wildcards: Any) -> Planned:
        name = pattern.format(**wildcards)
        if name not in self.jobs:
            raise BenchError(
                f"{self.config.results / name} is no part of this run: check `methods` and `seeds`"
            )
        return self.jobs[name]

    def inputs(self, pattern: str) -> Callable[[Any], list[str]]:
        def paths(wildcards: Any) -> list[str]:
            return [
                str(self.begun),
                *(str(job.output) for job in self.job(pattern, wildcards).inputs.values()),
            ]

        return paths

    @property
    def begun(self) -> Path:
        """Every job's input: older than any result, and newer than one that has been backdated."""
        return self.config.results / ".begun"

    def order(self, pattern: str) -> Callable[[Any], str]:
        return lambda wildcards: str(self.job(pattern, wildcards).order)

    def outputs(self, rule: str | None = None) -> list[str]:
        return [path for job in self.wanted if rule in (None, job.rule) for path in job.made]

    @property
    def external_runs(self) -> str:
        """A pattern for the runs of methods from elsewhere."""
        return rf"(?:{'|'.join(self.config.external)})(?:\.seed\d+)?"

    def environment_of(self, run: str) -> str:
        return self.environments.get(run.partition(".")[0], self.environments["fundusbench"])

    @cached_property
    def local_gpus(self) -> list[str]:
        return visible_gpus()

    def has_gpus(self) -> bool:
        device = self.config.device
        return device == "cuda" or (device == "auto" and (self.on_cluster() or bool(self.local_gpus)))

    def uses_torch(self, pattern: str) -> Callable[[Any], bool]:
        return lambda wildcards: "torch" in reached(*self.job(pattern, wildcards).modules)

    def needs(
        self, gigabytes: int, minutes: int, gpu: bool | Callable[[Any], bool] = False
    ) -> dict[str, Any]:
        """A rule's resources. Some are functions, because the executor is not known until jobs start."""

        def gpus(wildcards: Any) -> int:
            return int((gpu(wildcards) if callable(gpu) else gpu) and self.has_gpus())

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

    def write_orders(self) -> None:
        for job in self.jobs.values():
            job.write_order()

    def sign_off(self) -> None:
        for path in (self.config.results / "tables", self.config.results / "report.html"):
            if path.exists():
                print(f"See {path}", file=sys.stderr)
