"""What a method demands of its settings and of the size of its images."""

import math
from typing import NamedTuple

from fundusbench.errors import BenchError
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.settings import TrainingSettings, Values, accumulates


class Takes(NamedTuple):
    """The sides of the images that a method takes, given its settings."""

    multiple_of: int
    smallest: int

    def at_least(self, side: int) -> int:
        return math.ceil(max(side, self.smallest) / self.multiple_of) * self.multiple_of


def takes(method: Plugin[MethodMeta], settings: Values, side: int) -> Takes:
    """`side` is that of the whole images which it is built for."""
    sides, chosen = method.meta.sides, method.settings_class.model_validate(settings)
    multiple, smallest = (
        getattr(chosen, each) if isinstance(each, str) else each
        for each in (sides.multiple_of, sides.smallest)
    )
    if sides.multiple_of_own_size:
        multiple = math.lcm(multiple, getattr(chosen, "crop_side", None) or side)
    return Takes(multiple, smallest)


def require_trainable(method: Plugin[MethodMeta], settings: Values, side: int) -> None:
    """Refuse settings that cannot go together, and images that it cannot train on."""
    chosen, meta = method.settings_class.model_validate(settings), method.meta
    assert isinstance(chosen, TrainingSettings)
    real, piece = chosen.inputs == "real", chosen.micro_batch if accumulates(chosen) else None
    faults = {
        "`inputs: real` is for unpaired methods, since a real poor photograph has no original": (
            real and meta.supervision == "paired"
        ),
        "`inputs: real` leaves nothing to degrade, so turn `fresh_degradations` off": (
            real and chosen.fresh_degradations
        ),
        "`group_size` needs `fresh_degradations: true`": chosen.group_size > 1
        and not chosen.fresh_degradations,
        f"`batch_size` must be a multiple of `group_size`, which is {chosen.group_size}": (
            chosen.batch_size % chosen.group_size
        ),
        f"`micro_batch` must be a multiple of `group_size`, which is {chosen.group_size}": (
            piece and piece % chosen.group_size
        ),
        f"`micro_batch` would change the update, since {meta.spans_batch}. Unset it": piece
        and meta.spans_batch,
        f"`crop_side` is more than the {side} px of its images": (chosen.crop_side or side) > side,
    }
    for fault, applies in faults.items():
        if applies:
            raise BenchError(f"the settings of {method.name}: {fault}")

    taken = takes(method, settings, side)
    for setting, each in (("`crop_side`", chosen.crop_side or 0), ("`size` or its `scale`", side)):
        if each and taken.at_least(each) != each:
            raise BenchError(
                f"{method.name} would train on images of {each} px, and takes multiples of "
                f"{taken.multiple_of} from {taken.at_least(1)}: change {setting}"
            )
