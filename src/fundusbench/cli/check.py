"""`fundusbench check`."""

import shutil
from collections.abc import Iterator
from importlib import metadata

import torch

from fundusbench.cli import forecast
from fundusbench.cli.check_data import check_data
from fundusbench.cli.check_site import (
    Finding,
    check_driver,
    check_folder,
    check_kernels,
    check_slurm,
    driver_version,
)
from fundusbench.errors import BenchError
from fundusbench.nn import pretrained
from fundusbench.planning.config import Slurm, load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.review import Review
from fundusbench.planning.tables import plan_tables
from fundusbench.planning.versions import pinned
from fundusbench.plugins import contract, discovery
from fundusbench.runtime.stage import set_up_torch
from fundusbench.settings import Values, is_own_file
from fundusbench.stages.requests import Fetch


def check_method(name: str, overrides: Values) -> None:
    """At the demo's size and widths, unless a preset is named."""
    plan = Plan(load_config({"preset": "demo", **overrides, "methods": [name]}))
    method = plan.methods.get(name)
    if not isinstance(method, discovery.Plugin):
        raise BenchError(f"{name} is no file in methods/; an external method is checked when it runs")
    settings = plan.method_settings(method, plan.variant_settings(name))
    if (weights := settings.get("pretrained")) and not is_own_file(str(weights)):
        pretrained.fetch(str(weights))
    for promise in contract.check(method, settings, plan.config.size):
        print(f"ok    {promise}")


def check_run(overrides: Values, slurm: bool = False) -> None:
    plan = Plan(config := load_config(overrides))
    review = plan_tables(plan)  # refuses missing or too little data
    problems = 0

    def say(good: bool, text: str) -> None:
        nonlocal problems
        problems += not good
        print(f"{'ok  ' if good else 'FIX '}  {text}", flush=True)

    print(f"Preset {config.preset}: {len(plan.jobs):,} jobs")
    for notice in (*plan.notices, *review.notices()):
        print(f"      {notice}")
    for name, description in plan.data.descriptions.items():
        if plan.data.is_synthetic(name):
            say(True, f"{description.label}: drawn retinas stand in for it")
        else:
            say(*check_data(description))
    ready = True
    for job in plan.jobs.values():
        if job.stage == "fetch":
            try:
                pretrained.load(weights := Fetch.model_validate(job.request).weights)
                say(True, f"{pretrained.name_of(weights)}: {pretrained.cached(weights)}")
            except BenchError as error:
                say(ready := False, f"{error}. `fundusbench run setup` fetches missing ones.")

    for finding in check_folder(config.results):
        say(*finding)
    needed, free = (
        forecast.disk_bytes(review) / 1e9,
        shutil.disk_usage(config.results if config.results.exists() else ".").free / 1e9,
    )
    say(free > needed, f"disk: about {needed:,.1f} GB more are needed, and {free:,.1f} GB are free")
    if slurm := slurm or (config.slurm != Slurm() and bool(shutil.which("sbatch"))):
        for finding in check_slurm(plan):
            say(*finding)

    findings = [] if config.device == "cpu" else list(check_gpu(plan))
    gpu = config.device != "cpu" and torch.cuda.is_available()
    for finding in findings:
        say(*finding)
    if gpu or findings:
        ready &= all(good for good, _ in findings)
    elif slurm and config.device != "cpu":
        ready = False
        print(
            "      There is no GPU here. To check its driver, memory and hours, run this on a GPU node too."
        )
    elif config.device == "cuda":
        say(
            ready := False,
            "this preset needs a GPU, and there is none here. On a cluster, check on a GPU node.",
        )
    else:
        say(True, "no GPU is used: jobs run on the CPU")
    if ready:
        torch.set_num_threads(config.threads)
        set_up_torch(gpu)
        for finding in check_training(review, torch.device("cuda" if gpu else "cpu")):
            say(*finding)
    if problems:
        raise BenchError(f"{problems} to fix before a run, as marked above")


def check_gpu(plan: Plan) -> Iterator[Finding]:
    """Yields nothing on a machine without one."""
    if driver := driver_version():
        yield check_driver(driver, torch.version.cuda)
    if not torch.cuda.is_available():
        if driver and plan.config.device == "cuda":
            yield False, "torch finds no GPU that it can use"
        return
    yield check_kernels(
        torch.cuda.get_device_name(), torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    )
    if plan.config.environment:
        ours, theirs = metadata.version("torch"), pinned(plan.environment).get("torch")
        if theirs and ours != theirs:
            yield (
                False,
                f"torch {ours} was checked, but jobs get {theirs}: check in {plan.config.environment}",
            )


def check_training(review: Review, device: torch.device) -> Iterator[Finding]:
    """Prints the hours as they are measured."""
    gpu = device.type == "cuda"
    unit = "one GPU, and GiB of its memory" if gpu else "one job on the CPU"
    print(f"Training left, from a few timed steps, in hours of {unit}:")
    estimates = []
    for each in forecast.estimates(review, device):
        estimates.append(each)
        figures = f"{each.hours:8.2f}" + f"{each.peak_bytes / 2**30:8.1f}" * gpu
        print(f"  {each.name:<24}{figures if each.fits else 'out of memory'}", flush=True)
    too_large = [each.name for each in estimates if not each.fits]
    print(f"  {'the others' if too_large else 'all':<24}{sum(each.hours for each in estimates):8.2f}")
    if gpu and estimates:
        total = torch.cuda.get_device_properties(device).total_memory / 2**30
        for name in too_large:
            yield (
                False,
                f"{name} ran out of this GPU's {total:.0f} GiB: take a larger one, or lower `batch_size`",
            )
        if not too_large:
            most = max(each.peak_bytes for each in estimates) / 2**30
            yield True, f"GPU memory: {most:.1f} of {total:.0f} GiB at the most"
