"""A run: what one folder under `runs/` holds."""

import re
from dataclasses import dataclass, field

from pydantic import JsonValue

from fundusbench.settings import Values
from fundusbench.util.files import fingerprint

LONGEST = 80  # of the settings in a folder's name; beyond it, a digest stands for them


@dataclass(frozen=True)
class Run:
    """One method or variant, with one seed if it is trained."""

    method: str
    seed: int | None = None
    overrides: Values = field(default_factory=dict)  # of the method's own settings
    implied: Values = field(default_factory=dict)  # those of them that a variant's name stands for
    place: str = ""  # of a packed run: its folder,
    model: str = ""  # and the job that unpacks its weights

    @property
    def folder(self) -> str:
        if self.place:
            return self.place
        shown = [
            f"{key}={in_a_name(value)}"
            for key, value in self.overrides.items()
            if self.implied.get(key, ...) != value
        ]
        steps = [self.method, *(shown if len(".".join(shown)) <= LONGEST else [fingerprint(shown)])]
        return "runs/" + ".".join(steps if self.seed is None else [*steps, f"seed{self.seed}"])


def in_a_name(value: JsonValue) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:.12g}"
    return str(value) if re.fullmatch(r"\w+", str(value), re.ASCII) else fingerprint(value)[:8]
