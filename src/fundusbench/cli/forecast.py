"""Estimating the hours and disk of a planned run."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from fundusbench.data.field import SIDE
from fundusbench.method import build, place
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review
from fundusbench.plugins import contract
from fundusbench.plugins.discovery import Plugin
from fundusbench.runtime.job import PlannedJob
from fundusbench.settings import LoopSettings, SegmenterSettings
from fundusbench.stages import requests
from fundusbench.stages.augment import COPIES
from fundusbench.training.step import Training
from fundusbench.training.vessels import Segmenter

TIMED_STEPS = 5  # after one to warm up; WGAN's generator moves on every fifth
COPIES_OF_WEIGHTS = 6  # a checkpoint has the current and the best, and two moments; the store; the run
PROBE_PARTS = 5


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


def jobs_left(review: Review, stage: str) -> Iterator[PlannedJob]:
    jobs = review.plan.jobs.values()

    def is_finished(job: PlannedJob) -> bool:
        if not job.model:
            return review.holds(job.name) is not None
        branches = [each for each in jobs if job.name in each.inputs.get("first_phase", [])]
        return bool(
            review.store.find(review.wanted(job.name)) or (branches and all(map(is_finished, branches)))
        )

    return (job for job in jobs if job.stage == stage and not is_finished(job))


def training_hours(review: Review, device: torch.device) -> Iterator[tuple[str, float]]:
    """By method, over all its runs that are not finished."""
    plan = review.plan
    runs = [requests.Train.model_validate(job.request) for job in jobs_left(review, "train")]
    for name, method in plan.methods.items():
        spans = Counter((run.start, run.stop) for run in runs if run.method == name)
        if isinstance(method, Plugin) and spans:
            settings = plan.method_settings(method, {})
            training = contract.practice_run(
                method, settings, plan.config.size, plan.config.segmenter, device
            )
            passes = sum(
                count * (stop - start) * seconds_per_step(training, (start + stop) / 2)
                for (start, stop), count in spans.items()
            )
            length = LoopSettings.model_validate({key: settings[key] for key in LoopSettings.model_fields})
            yield name, passes * length.steps / 3600


def segmenter_hours(review: Review, device: torch.device) -> Iterator[tuple[str, float]]:
    config = review.plan.config
    for (name, settings), runs in segmenter_runs(review).items():
        batch = contract.drawn_batch(
            settings.batch_size, min(settings.crop or config.size, SIDE), True, device
        )
        pair = batch.low, batch.mask
        segmenter = Training(name, place(Segmenter(settings), device), lambda _, pair=pair: pair, 1, seed=0)  # type: ignore[misc]
        yield name, runs * settings.steps * seconds_per_step(segmenter, 0) / 3600


def segmenter_runs(review: Review) -> Counter[tuple[str, SegmenterSettings]]:
    runs: Counter[tuple[str, SegmenterSettings]] = Counter()
    for job in jobs_left(review, "segmenter"):
        segmenter = requests.Segmenter.model_validate(job.request)
        runs[segmenter.role, segmenter.settings] += 1
    for job in jobs_left(review, "evaluate"):
        task = requests.Evaluate.model_validate(job.request)
        if task.settings.keys() == SegmenterSettings.model_fields.keys():
            runs[task.task, SegmenterSettings.model_validate(task.settings)] += len(task.seeds)
    return runs


def disk_bytes(review: Review) -> float:
    """What the jobs that are left will write."""
    plan, total = review.plan, 0.0
    counts = {
        name: images_in(plan, job) for name, job in plan.jobs.items() if job.stage in ("degrade", "probe")
    }
    for job in (*jobs_left(review, "degrade"), *jobs_left(review, "probe")):
        planes = {"inputs": 8, "targets": 3}  # clean and degraded, a mask, and the spots
        total += (
            sum(planes.get(part, 7) * count for part, count in counts[job.name].items()) * side_of(job) ** 2
        )
    for job in jobs_left(review, "augment"):
        labelled = part_size(plan, job.inputs["manifest"][0], "train")
        total += 4 * COPIES * labelled * side_of(job) ** 2
    for job in (*jobs_left(review, "enhance"), *jobs_left(review, "collect")):
        (images,) = job.inputs["images"]
        total += (
            3
            * sum(counts[images].values())
            * side_of(job if job.stage == "enhance" else plan.jobs[images]) ** 2
        )
    with torch.device("meta"):
        for job in jobs_left(review, "train"):
            run = requests.Train.model_validate(job.request)
            method = build(run.method, run.settings, side_of(plan.jobs[job.inputs["data"][0]]))
            total += COPIES_OF_WEIGHTS * sum(tensor.nbytes for tensor in method.state_dict().values())
        for job in jobs_left(review, "segmenter"):
            segmenter = Segmenter(requests.Segmenter.model_validate(job.request).settings)
            total += COPIES_OF_WEIGHTS * sum(tensor.nbytes for tensor in segmenter.state_dict().values())
    return total


def side_of(job: PlannedJob) -> int:
    return int(str(job.request["size"]))


def images_in(plan: Plan, job: PlannedJob) -> dict[str, int]:
    """By part."""
    (manifest,) = job.inputs["manifest"]
    if job.stage == "probe":
        return {"probes": PROBE_PARTS * min(plan.config.probes, part_size(plan, manifest, "test"))}
    parts = requests.Degrade.model_validate(job.request).parts
    sizes = {part: part_size(plan, manifest, part) for part in {each.part for each in parts.values()}}
    return {name: min(sizes[each.part], each.most or sizes[each.part]) for name, each in parts.items()}


def part_size(plan: Plan, manifest: str, part: str) -> int:
    """Before the photographs have been split."""
    config, request = plan.config, requests.Prepare.model_validate(plan.jobs[manifest].request)
    drawn = config.synthetic if "drawn" in plan.jobs[manifest].inputs else None
    if not (split := request.split):
        if drawn:
            return drawn.vessel_images
        return sum(
            each.quality == "good" and each.part in (part, "") for each in request.description.entries()
        )
    if split.exact or part in ("validation", "test"):
        return int(getattr(split, part))
    good = (
        2 * drawn.patients if drawn else sum(each.quality == "good" for each in request.description.entries())
    )
    share = min(1, (good - split.validation - split.test) / (split.inputs + split.targets))
    return round(share * getattr(split, part))
