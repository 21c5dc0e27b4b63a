"""The interface between a task in `eval/` and the benchmark."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Images = NDArray[np.uint8]
"""N×H×W×3, or N×H×W for masks and labels. They cannot be written to."""

Scores = list[dict[str, Any]]
"""One row per image: its `image` and `patient`, and the task's columns. NaN means not measured.

A further key `failed`, with 1 or 0, says whether a segmentation failed. A method with many cannot lead.
A key `NAME_count` says how many things the column `NAME` rests on in this row, and tables give the sum.
"""


class Part(Protocol):
    """Some photographs: a row for each, and arrays such as `low`, `clean`, `mask` and `label`."""

    rows: list[dict[str, str]]

    def __getitem__(self, name: str) -> Images: ...


@dataclass(frozen=True)
class Cost:
    """Not all of it is known of a method from elsewhere."""

    parameters: int | None
    training_seconds: float | None
    images_per_second: float | None


@dataclass(frozen=True)
class Evaluation:
    """One method's outputs on one test set.

    A vessel set has the parts `train` and `test`. If it is for testing only, `train` is the first set's.
    A lesion set has `test`, `test_untouched` and perhaps the same for `train`. A real set has `poor` and, as
    far as its data allow, `good` and `train`. Its `reference` and `witness` are not enhanced.
    """

    name: str  # of the job, for messages
    dataset: str
    parts: Mapping[str, Part]
    enhanced: Mapping[str, Images]  # by part
    manifests: Mapping[str, Path]  # by part: where the photographs' own files are listed
    judge: Path | None  # the independent segmenter's folder, if `META` asks for it
    cost: Cost
    seed: int  # for a network that the task trains
    device: str
    state: Path  # for checkpoints; it outlives a killed job
    output: Path  # for further results
    features: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)  # by part, if `META` asks

    def part(self, name: str) -> Part:
        return self.parts[name]

    def outputs(self, part: str) -> Images:
        return self.enhanced[part]


Trial = Evaluation  # what tasks that follow version 0.1's example import
