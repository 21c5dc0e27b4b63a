"""The floating-point operations of training in `paper` and `full`, counted on PyTorch's meta device."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from benchmarks.drawn import random_trunk
from benchmarks.timing import heading, row
from fundusbench.method import Aids, Batch, Progress, Trainable, build, frozen
from fundusbench.planning.config import Config, load_config
from fundusbench.planning.plan import Plan
from fundusbench.plugins.discovery import Plugin
from fundusbench.settings import TrainingSettings, steps_of
from fundusbench.training.step import parameters_of
from fundusbench.training.vessels import Segmenter

META = torch.device("meta")
PRESETS = ("paper", "full")
DRAWN_STEPS = {"cunsb": 10}  # to average over, where a step's cost depends on a random draw
TFLOP_A_SECOND = (100, 30)  # what a GPU is assumed to sustain, at best and at worst


class Phase(NamedTuple):
    """A training, or the part of one before or after its branch point."""

    method: str
    settings: dict[str, Any]
    seeds: int
    start: float = 0
    stop: float = 1


class Counter(TorchDispatchMode):
    """PyTorch's formulas without its `FlopCounterMode`, whose hooks fail on a gradient penalty."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            self.total += formula(*args, **(kwargs or {}), out_val=result)
        return result


def per_sample(phase: Phase, config: Config) -> float:
    """In convolutions and matrix products, forward and backward."""
    settings, side = phase.settings, config.size * phase.settings["scale"]
    torch.manual_seed(0)
    method = build(phase.method, settings, side).to(META)
    assert isinstance(method, Trainable)
    method.setup(Aids(META, frozen(Segmenter(config.segmenter), META), random_trunk(settings["pretrained"])))
    count, side = 2 * settings["group_size"], settings["crop_side"] or side
    images, mask = (torch.empty(count, channels, side, side, device=META) for channels in (3, 1))
    batch = Batch(images, images, mask, mask, real=images, real_mask=mask)
    if hasattr(method, "topology"):  # persistence needs values, and runs on the CPU
        method.topology.begin = lambda ours, *_: ours.sum  # type: ignore[union-attr]
    optimizers, steps = method.optimizers(), DRAWN_STEPS.get(phase.method, settings.get("critic_updates", 1))
    no_autocast = patch("torch.autocast", lambda *_, **__: nullcontext())  # the meta device has none
    with no_autocast, Counter() as counter:
        for step in range(steps):
            for network, terms in method.updates(batch, Progress(step, phase.start, False)):
                torch.stack(list(terms.values())).sum().backward(inputs=parameters_of(optimizers[network]))
    return counter.total / (steps * count)


def samples_in(phase: Phase, config: Config) -> float:
    length = TrainingSettings.model_construct(**phase.settings)
    return (phase.stop - phase.start) * steps_of(length, config.split.inputs) * length.batch_size


def phases(plan: Plan) -> Iterator[tuple[str, Phase]]:
    """All that the plan trains, under their labels."""
    ablation = plan.config.ablation
    for name in filter(plan.is_trained, plan.listed):
        plugin = plan.methods[name]
        assert isinstance(plugin, Plugin)
        label, settings = plugin.meta.label, plan.method_settings(plugin, plan.variant_settings(name))
        whole = Phase(plugin.name, settings, len(plan.config.seeds_of(name)))
        if not plugin.meta.branch:
            yield label, whole
            continue
        at = whole.settings[plugin.meta.branch.at]
        yield f"{label}, first phase", whole._replace(stop=at)
        if not (ablation and ablation.method == name):
            yield f"{label}, second phase", whole._replace(start=at)
            continue
        for value in ablation.values:
            branch = whole._replace(start=at, settings=settings | {ablation.setting: value})
            yield f"{label}, second phase, {ablation.setting} = {value:g}", branch


def main() -> None:
    warnings.filterwarnings("ignore", ".*to a meta parameter")
    totals, counted = dict.fromkeys(PRESETS, 0.0), list[tuple[Phase, float]]()
    heading("Training", "First in", "TFLOP a sample", "Samples", "Seeds", "EFLOP")
    for preset in PRESETS:
        # With nothing optional, the plan has every method without looking for EyeQ.
        config = load_config({"preset": preset, "optional": []})
        for label, phase in phases(Plan(config)):
            if not (whole := next((cost for earlier, cost in counted if earlier == phase), 0.0)):
                each, samples = per_sample(phase, config), samples_in(phase, config)
                counted.append((phase, whole := each * samples * phase.seeds))
                cells = f"{each / 1e12:.3f}", f"{samples:,.0f}", phase.seeds, f"{whole / 1e18:.2f}"
                row(label, f"`{preset}`", *cells)
            totals[preset] += whole
    heading("Preset", "EFLOP", *(f"GPU hours at {rate} TFLOP/s" for rate in TFLOP_A_SECOND))
    for preset, total in totals.items():
        hours = (f"{total / (rate * 1e12) / 3600:,.0f}" for rate in TFLOP_A_SECOND)
        row(f"`{preset}`", f"{total / 1e18:.1f}", *hours)


if __name__ == "__main__":
    main()
