"""`fundusbench check`."""

import shutil
from itertools import chain

import torch

from fundusbench.cli import forecast
from fundusbench.cli.check_data import check_data
from fundusbench.errors import BenchError
from fundusbench.nn import pretrained
from fundusbench.planning.config import load_config
from fundusbench.planning.plan import Plan
from fundusbench.planning.tables import plan_tables
from fundusbench.plugins import contract, discovery
from fundusbench.stages.requests import Fetch


def check_method(name: str, overrides: dict[str, str]) -> None:
    """At the demo's size and widths, unless a preset is named."""
    plan = Plan(load_config({"preset": "demo", **overrides, "methods": [name]}))
    method = plan.methods.get(name)
    if not isinstance(method, discovery.Plugin):
        raise BenchError(f"{name} is no file in methods/; an external method is checked when it runs")
    settings = plan.method_settings(method, {})
    if weights := settings.get("pretrained"):
        pretrained.fetch(str(weights))
    for promise in contract.check(method, settings, plan.config.size):
        print(f"ok    {promise}")


def check_run(overrides: dict[str, str]) -> None:
    plan = Plan(config := load_config(overrides))
    review = plan_tables(plan)  # refuses missing or too little data
    problems = 0

    def say(good: bool, text: str) -> None:
        nonlocal problems
        problems += not good
        print(f"{'ok  ' if good else 'FIX '}  {text}", flush=True)

    print(f"Preset {config.preset}: {len(plan.jobs):,} jobs")
    for notice in review.notices():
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
                say(True, f"{weights}: {pretrained.cached(weights)}")
            except BenchError as error:
                say(ready := False, f"{error}. `fundusbench run setup` fetches missing ones.")

    gpu = config.device != "cpu" and torch.cuda.is_available()
    if gpu:
        say(True, f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}")
    elif config.device == "cuda":
        say(
            ready := False,
            "this preset needs a GPU, and there is none here. On a cluster, check on a GPU node.",
        )
    else:
        say(True, "no GPU is used: jobs run on the CPU")

    needed, free = (
        forecast.disk_bytes(review) / 1e9,
        shutil.disk_usage(config.results if config.results.exists() else ".").free / 1e9,
    )
    say(free > needed, f"disk: about {needed:,.1f} GB more are needed, and {free:,.1f} GB are free")
    if ready:
        torch.set_num_threads(config.threads)
        print(f"Training left, from a few timed steps, in hours of one {'GPU' if gpu else 'job on the CPU'}:")
        total = 0.0
        device = torch.device("cuda" if gpu else "cpu")
        for name, hours in chain(
            forecast.training_hours(review, device), forecast.segmenter_hours(review, device)
        ):
            total += hours
            print(f"  {name:<24}{hours:8.2f}", flush=True)
        print(f"  {'all':<24}{total:8.2f}")
        if gpu:
            say(True, f"GPU memory: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB at the most")
    if problems:
        raise BenchError(f"{problems} to fix before a run, as marked above")
