"""`fundusbench run`: Snakemake, with the workflow that ships in the package."""

import json
import os
import sys

from fundusbench.errors import BenchError
from fundusbench.util.paths import ROOT


def run(config: dict[str, str], slurm: bool, options: list[str]) -> None:
    for slip in {option.partition("=")[0] for option in options} & {"--method", "--seed"}:
        raise BenchError(f"`run` has no option {slip}: use {slip}s")
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *arguments(config, slurm, options)])


def arguments(config: dict[str, str], slurm: bool, options: list[str]) -> list[str]:
    # Snakemake parses values as YAML, so quotes keep a path a path. Of two --config it heeds only the last.
    pairs = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in config.items()]
    flags = [place for place, option in enumerate(options) if option in ("--config", "-C")]
    if flags:
        options = [*options[: flags[-1] + 1], *pairs, *options[flags[-1] + 1 :]]
    elif pairs:
        options = [*options, "--config", *pairs]
    profile = ["--profile", str(ROOT / "workflow/profiles/slurm")] if slurm else []
    return ["--snakefile", str(ROOT / "Snakefile"), "--cores", "all", *profile, *options]
