"""AdaBelief (Zhuang et al., 2020) as I-SECRET uses it: with RAdam's rectification and decoupled decay."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

EPSILON = 1e-16


def rectification(step: int, beta: float) -> float | None:
    """RAdam's factor on the step, or None while too few gradients are known to estimate a variance."""
    limit = 2 / (1 - beta) - 1
    length = limit - 2 * step * beta**step / (1 - beta**step)
    if length < 5:
        return None
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))


class AdaBelief(Optimizer):
    """Adam, but its second moment follows the gradient's distance from the first."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], rate: float, betas: tuple[float, float], decay: float
    ) -> None:
        super().__init__(parameters, {"lr": rate, "betas": betas, "weight_decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, (first, second) = group["lr"], group["betas"]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(
                    step=torch.zeros(()), mean=torch.zeros_like(weight), variance=torch.zeros_like(weight)
                )
            step = int(state["step"].add_(1))
            mean = state["mean"].lerp_(weight.grad, 1 - first)
            surprise = weight.grad - mean
            variance = state["variance"].mul_(second).addcmul_(surprise, surprise, value=1 - second)
            variance.add_(EPSILON)

            weight.mul_(1 - rate * group["weight_decay"])
            size = rate / (1 - first**step)
            if factor := rectification(step, second):
                size *= factor * math.sqrt(1 - second**step)
                weight.addcdiv_(mean, variance.sqrt().add_(EPSILON), value=-size)
            else:
                weight.sub_(mean, alpha=size)
