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


def without_config(words: list[str]) -> tuple[list[str], list[str]]:
    """The other words, and each KEY=VALUE after any `--config`."""
    others, pairs, in_config = [], [], False
    for word in words:
        if word in ("--config", "-C"):
            in_config = True
        elif word.startswith("--config="):
            pairs.append(word.removeprefix("--config="))
        elif in_config := in_config and "=" in word and not word.startswith("-"):
            pairs.append(word)
        else:
            others.append(word)
    return others, pairs


def arguments(config: dict[str, str], slurm: bool, options: list[str]) -> list[str]:
    # Snakemake parses values as YAML, so quotes keep a path a path. Of two --config it heeds only the last.
    pairs = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in config.items()]
    options, given = without_config(options)
    if pairs or given:
        options += ["--config", *pairs, *given]
    profile = ["--profile", str(ROOT / "workflow/profiles/slurm")] if slurm else []
    return ["--snakefile", str(ROOT / "Snakefile"), "--cores", "all", *profile, *options]
