"""The config's `figure`: what Figure 2 shows."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from fundusbench.errors import BenchError
from fundusbench.report.layout import Layout
from fundusbench.settings import Strict
from fundusbench.util.validation import unknown

WITH_ORIGINALS = ("photographs", "pairs", "vessels", "lesions")

Share = Annotated[float, Field(ge=0, le=1)]


class Box(Strict):
    """A close-up. Its numbers are shares of the picture's side, so that it holds at any size."""

    left: Share
    top: Share
    side: Annotated[float, Field(ge=0.03, le=1)] = 0.25

    @model_validator(mode="after")
    def inside(self) -> Self:
        if max(self.left, self.top) + self.side > 1 + 1e-9:
            raise ValueError("the box must lie in the picture: `left` and `top` plus `side` may be 1 at most")
        return self


class ChosenPhotograph(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    data: str | None = None  # a test set; by default that of Table 1
    image: str | None = None  # as in scores.csv; by default the first
    box: Box | None = None  # by default, where the most vessel is


class FigureChoice(Strict):
    methods: list[str] = Field(default_factory=list)  # by default, all that repeat no other column
    photographs: list[ChosenPhotograph] = Field(default_factory=list, max_length=26)  # they get letters

    def check(self, layout: Layout) -> None:
        """What can be known before anything has run."""
        enhanced, keys = enhanced_sets(layout), {row.name: row.key for row in reversed(layout.all_rows)}
        for name in self.methods:
            if name not in keys:
                raise BenchError(f"figure.methods: {unknown('method', name, keys)}")
            if not any(key == keys[name] for key, _ in enhanced):
                raise BenchError(f"figure.methods: `{name}` has scores here, but no pictures")
        sets = {name for _, name in enhanced if layout.test_sets[name].kind in WITH_ORIGINALS}
        for name in (each.data for each in self.photographs if each.data):
            if name not in {*sets, layout.photographs, layout.vessels}:
                raise BenchError(f"figure.photographs: {unknown('test set', name, sets)}")


def enhanced_sets(layout: Layout) -> set[tuple[str, str]]:
    """The key of each row, with each test set of which this run has its pictures."""
    pairs = [(row, each.test_set) for row, measures in layout.shown() for each in measures]
    pairs += [(row, name) for row in layout.rows for name in (layout.photographs, layout.vessels)]
    return {(row.key, name) for row, name in pairs if row.has_pictures(name)}
