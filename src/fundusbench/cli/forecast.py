"""Estimating the hours and disk of a planned run."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch

from fundusbench.data.field import SIDE
from fundusbench.method import Trainable, build, place
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review
from fundusbench.plugins import contract
from fundusbench.plugins.discovery import Plugin
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.progress import saved_progress
from fundusbench.settings import SegmenterSettings, TrainingSettings, steps_of
from fundusbench.stages import requests
from fundusbench.stages.augment import COPIES
from fundusbench.training.step import Training
from fundusbench.training.vessels import Segmenter
from fundusbench.util.files import fingerprint

TIMED_STEPS = 5  # after one to warm up; WGAN's generator moves on every fifth
COPIES_OF_SEGMENTER = 5  # a checkpoint has the weights and two moments; the store; the run
COMPRESSION = 3.5  # of photographs; those of a camera shrink by 3.9 at 256 px, and degraded ones by more
PROBE_PARTS = 5
DRAWN_PATIENT_BYTES, DRAWN_LABELLED_BYTES = 40e3, 800e3  # two JPEG files; a TIFF file


@dataclass(frozen=True)
class Work:
    """What one job has left to train."""

    name: str
    kind: str  # jobs of one kind take the same time for a step
    steps: float
    practice: Callable[[], Training[Any]]
    fraction: float = 0  # of the training, at which its steps are typical


@dataclass(frozen=True)
class Estimate:
    name: str
    hours: float = 0
    peak_bytes: int = 0  # on a GPU
    fits: bool = True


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


def estimates(review: Review, device: torch.device) -> Iterator[Estimate]:
    """By method, segmenter and task, over all that is not finished."""
    by_name: dict[str, list[Work]] = {}
    for work in (*method_work(review, device), *segmenter_work(review, device)):
        by_name.setdefault(work.name, []).append(work)
    for name, works in by_name.items():
        yield measured(name, works, device)


def measured(name: str, works: list[Work], device: torch.device) -> Estimate:
    if gpu := device.type == "cuda":
        gc.collect()  # the networks that were timed before
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    paces: dict[str, float] = {}
    try:
        for work in works:
            if work.kind not in paces:
                paces[work.kind] = seconds_per_step(work.practice(), work.fraction)
    except torch.OutOfMemoryError:
        return Estimate(name, fits=False)
    hours = sum(work.steps * paces[work.kind] for work in works) / 3600
    return Estimate(name, hours, torch.cuda.max_memory_allocated() if gpu else 0)


def steps_left(review: Review, job: PlannedJob, steps: float) -> float:
    """Of `steps`, which is the whole of the job."""
    if not job.model:
        return max(0, steps - sum(each.step for each in saved_progress(review.results, job.name, None)))
    saved = saved_progress(review.results, job.name, review.wanted(job.name))
    return min([steps, *(each.stop - each.step for each in saved)])


def method_work(review: Review, device: torch.device) -> Iterator[Work]:
    config = review.plan.config
    for job in jobs_left(review, "train"):
        run = requests.Train.model_validate(job.request)
        method = review.plan.methods[run.method]
        assert isinstance(method, Plugin)
        settings = method.settings(run.settings)  # a first phase's lack those that only its branches read
        length = TrainingSettings.model_construct(**settings)
        yield Work(
            name=run.method,
            kind=fingerprint(settings, run.start),
            steps=steps_left(review, job, (run.stop - run.start) * steps_of(length, config.split.inputs)),
            practice=partial(contract.practice_run, method, settings, config.size, config.segmenter, device),
            fraction=(run.start + run.stop) / 2,
        )


def segmenter_work(review: Review, device: torch.device) -> Iterator[Work]:
    def work(job: PlannedJob, name: str, settings: SegmenterSettings, count: int) -> Work:
        practice = partial(segmenter_practice, settings, review.plan.config.size, device)
        return Work(
            name, settings.model_dump_json(), steps_left(review, job, count * settings.steps), practice
        )

    for job in jobs_left(review, "segmenter"):
        segmenter = requests.TrainSegmenter.model_validate(job.request)
        yield work(job, segmenter.role, segmenter.settings, 1)
    for job in jobs_left(review, "evaluate"):
        task = requests.Evaluate.model_validate(job.request)
        if task.settings.keys() == SegmenterSettings.model_fields.keys():
            yield work(job, task.task, SegmenterSettings.model_validate(task.settings), len(task.seeds))


def segmenter_practice(settings: SegmenterSettings, size: int, device: torch.device) -> Training[Any]:
    batch = contract.drawn_batch(settings.batch_size, min(settings.crop or size, SIDE), True, device)
    return Training("segmenter", place(Segmenter(settings), device), lambda _: (batch.low, batch.mask), 1, 0)


def disk_bytes(review: Review) -> float:
    """What the jobs that are left will write."""
    return image_bytes(review) + model_bytes(review)


def image_bytes(review: Review) -> float:
    plan, total = review.plan, 0.0
    counts = {
        name: images_in(plan, job) for name, job in plan.jobs.items() if job.stage in ("degrade", "probe")
    }
    for job in (*jobs_left(review, "degrade"), *jobs_left(review, "probe")):
        planes = {"inputs": 8, "targets": 3}  # clean and degraded, a mask, and the spots
        for part, count in counts[job.name].items():
            per_pixel = 3 / COMPRESSION if job.request["compressed"] else planes.get(part, 7)
            total += per_pixel * count * side_of(job) ** 2
    for job in jobs_left(review, "synthesise"):
        drawn = requests.Synthesise.model_validate(job.request)
        total += drawn.patients * DRAWN_PATIENT_BYTES + 2 * drawn.vessel_images * DRAWN_LABELLED_BYTES
    for job in jobs_left(review, "augment"):
        labelled = part_size(plan, job.inputs["manifest"][0], "train")
        total += 4 * COPIES * labelled * side_of(job) ** 2
    for job in (*jobs_left(review, "enhance"), *jobs_left(review, "collect")):
        (images,) = job.inputs["images"]
        side = side_of(job if job.stage == "enhance" else plan.jobs[images])
        total += 3 / COMPRESSION * sum(counts[images].values()) * side**2
    return total


def model_bytes(review: Review) -> float:
    methods: dict[str, Trainable] = {}  # seeds share one, since building it takes a while
    total = 0
    with torch.device("meta"):
        for job in jobs_left(review, "train"):
            run = requests.Train.model_validate(job.request)
            side = side_of(review.plan.jobs[job.inputs["data"][0]])
            if (kind := fingerprint(run.method, run.settings, side)) not in methods:
                methods[kind] = cast(Trainable, build(run.method, run.settings, side))
            method = methods[kind]
            state, best = bytes_of(method.state_dict().values()), bytes_of(method.weights().values())
            if run.stop < 1:  # a checkpoint with two moments, which the store and the run hold as well
                total += 3 * (state + best + 2 * bytes_of(method.parameters()))
            else:  # the last checkpoint; the best weights in it, in the store and in the run
                total += state + 3 * best
        for job in jobs_left(review, "segmenter"):
            segmenter = Segmenter(requests.TrainSegmenter.model_validate(job.request).settings)
            total += COPIES_OF_SEGMENTER * bytes_of(segmenter.state_dict().values())
    return total


def bytes_of(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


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
