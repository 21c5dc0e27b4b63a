"""A run: what one folder under `runs/` holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Run:
    """One method, with one seed if it is trained."""

    method: str
    seed: int | None = None
    overrides: Mapping[str, float] = field(default_factory=dict)  # of its settings, for Table 2

    @property
    def folder(self) -> str:
        steps = [self.method, *(f"{key}={value:.12g}" for key, value in self.overrides.items())]
        return "runs/" + ".".join(steps if self.seed is None else [*steps, f"seed{self.seed}"])
