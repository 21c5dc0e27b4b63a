"""Estimating the hours and disk of a planned run."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from fundusbench.data.field import SIDE
from fundusbench.method import build, place
from fundusbench.planning.plan import Plan
from fundusbench.plugins import contract
from fundusbench.plugins.discovery import Plugin
from fundusbench.settings import SegmenterSettings
from fundusbench.training.step import Training
from fundusbench.training.vessels import Segmenter

TIMED_STEPS = 5  # after one to warm up; WGAN's generator moves on every fifth
COPIES_OF_WEIGHTS = 5  # current and best, up to two moments, and the exported ones
PROBE_SETS = 5


def seconds_per_step(training: Training[Any], fraction: float) -> float:
    training.steps = 1_000_000
    training.record.step = int(fraction * training.steps)
    training.advance()
    training.read_losses()  # waits for a GPU to finish
    started = time.perf_counter()
    for _ in range(TIMED_STEPS):
        training.advance()
    training.read_losses()
    return (time.perf_counter() - started) / TIMED_STEPS


def training_hours(plan: Plan, device: torch.device) -> Iterator[tuple[str, float]]:
    """By method, over all its runs and from scratch."""
    config = plan.config
    for name, method in plan.methods.items():
        if not isinstance(method, Plugin) or not method.meta.trained:
            continue
        settings = plan.method_settings(method, {})
        branching = settings[method.meta.branch.at] if method.meta.branch else 0
        spans = Counter(
            (branching if "trunk" in job.inputs else 0, job.settings.get("stop", 1))
            for job in plan.jobs.values()
            if job.rule == "train" and job.settings["method"] == name
        )
        training = contract.practice_run(method, settings, config.size, config.segmenter, device)
        passes = sum(
            runs * (end - start) * seconds_per_step(training, (start + end) / 2)
            for (start, end), runs in spans.items()
        )
        yield name, passes * settings["samples"] / settings["batch_size"] / 3600


def segmenter_hours(plan: Plan, device: torch.device) -> Iterator[tuple[str, float]]:
    config = plan.config
    for (name, settings), runs in segmenter_runs(plan).items():
        batch = contract.drawn_batch(
            settings.batch_size, min(settings.crop or config.size, SIDE), True, device
        )
        pair = batch.low, batch.mask
        segmenter = Training(name, place(Segmenter(settings), device), lambda _, pair=pair: pair, 1, seed=0)  # type: ignore[misc]
        yield name, runs * settings.steps * seconds_per_step(segmenter, 0) / 3600


def segmenter_runs(plan: Plan) -> Counter[tuple[str, SegmenterSettings]]:
    runs: Counter[tuple[str, SegmenterSettings]] = Counter()
    for job in plan.jobs.values():
        settings = job.settings.get("settings", {})
        if job.rule in ("segmenter", "evaluate") and settings.keys() == SegmenterSettings.model_fields.keys():
            name = job.settings.get("role") or job.settings["task"]
            runs[name, SegmenterSettings(**settings)] += len(job.settings.get("seeds", [0]))
    return runs


def disk_bytes(plan: Plan) -> float:
    """What the whole run will hold, less what it holds already."""
    config, split = plan.config, plan.config.split
    vessels = sum(
        0 if plan.is_synthetic(name) else len(plan.datasets[name].entries()) for name in config.vessels
    )
    held_out = split.test + vessels + PROBE_SETS * min(config.probes, split.test)
    total = 0.0
    for job in plan.jobs.values():
        if job.rule == "degrade" and job.inputs["manifest"].settings["split"]:
            total += (8 * (split.inputs + split.validation + held_out) + 3 * split.targets) * job.settings[
                "size"
            ] ** 2
        elif job.rule in ("enhance", "collect"):
            total += 3 * held_out * config.size**2
        elif job.rule == "train":
            with torch.device("meta"):
                method = build(job.settings["method"], job.settings["settings"], config.size)
            total += COPIES_OF_WEIGHTS * sum(tensor.nbytes for tensor in method.state_dict().values())
    for (_, settings), runs in segmenter_runs(plan).items():
        with torch.device("meta"):
            total += 3 * runs * sum(tensor.nbytes for tensor in Segmenter(settings).state_dict().values())
    return max(0.0, total - sum(path.stat().st_size for path in config.results.rglob("*") if path.is_file()))
