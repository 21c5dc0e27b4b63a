"""The floating-point operations of training in the `paper` preset, counted on PyTorch's meta device."""

import warnings
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from benchmarks.drawn import random_trunk
from benchmarks.timing import heading, row
from fundusbench.method import Aids, Batch, Progress, Trainable, build, frozen
from fundusbench.planning.config import Config, load_config
from fundusbench.plugins import discovery
from fundusbench.training.vessels import Segmenter

META = torch.device("meta")
STEPS = 10  # WGAN's generator moves on every fifth, and CUNSB-RFIE's cost depends on a draw


class Counter(TorchDispatchMode):
    """PyTorch's formulas without its `FlopCounterMode`, whose hooks fail on a gradient penalty."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            self.total += formula(*args, **(kwargs or {}), out_val=result)
        return result


def per_sample(name: str, settings: dict[str, Any], config: Config, fraction: float) -> float:
    """In convolutions and matrix products, forward and backward, at this `fraction` of the training."""
    side, pretrained = config.size * settings["scale"], settings["pretrained"]
    torch.manual_seed(0)
    method = build(name, settings, side).to(META)
    assert isinstance(method, Trainable)
    method.setup(Aids(META, frozen(Segmenter(config.segmenter), META), random_trunk(pretrained)))
    batch = Batch(*(torch.empty(2, channels, side, side, device=META) for channels in (3, 3, 1, 1)))
    if hasattr(method, "topology"):  # persistence needs values, and runs on the CPU
        method.topology.begin = lambda ours, *_: ours.sum  # type: ignore[union-attr]
    optimizers = method.optimizers()
    no_autocast = patch("torch.autocast", lambda *_, **__: nullcontext())  # the meta device has none
    with no_autocast, Counter() as counter:
        for step in range(STEPS):
            for network, terms in method.updates(batch, Progress(step, fraction, False)):
                trained = [p for group in optimizers[network].param_groups for p in group["params"]]
                torch.stack(list(terms.values())).sum().backward(inputs=trained)
    return counter.total / (STEPS * len(batch.low))


def main() -> None:
    warnings.filterwarnings("ignore", ".*to a meta parameter")
    config, total = load_config({"preset": "paper"}), 0.0
    heading("Training", "TFLOP a sample", "Samples", "Runs", "EFLOP")
    for name in config.methods:
        if name not in discovery.found("methods") or not (plugin := discovery.read_method(name)).meta.trained:
            continue
        settings = plugin.settings({})
        phases: list[tuple[str, float, float, dict]] = [(f"`{name}`", 0.0, 1.0, {})]
        if (branch := plugin.meta.branch) and config.ablation:
            at, setting = settings[branch.at], config.ablation.setting
            phases = [(f"`{name}`, first phase", 0.0, at, {})]
            phases += [(f"`{name}`, {setting} {x:g}", at, 1.0, {setting: x}) for x in config.ablation.values]
        for label, start, end, changes in phases:
            each, samples = (
                per_sample(name, settings | changes, config, start),
                (end - start) * settings["samples"],
            )
            total += (whole := each * samples * len(config.seeds))
            row(label, f"{each / 1e12:.3f}", f"{samples:,.0f}", len(config.seeds), f"{whole / 1e18:.2f}")
    row("All", "", "", "", f"{total / 1e18:.1f}")


if __name__ == "__main__":
    main()
