"""Base classes for the `Settings` of a method.

Planning evaluates a `Settings` class without importing its file, so the class body may use only
constants, enums, pydantic and the standard library.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, PositiveInt

Values = Mapping[str, JsonValue]
"""The settings of a plug-in, whose own class is known only once its file is imported."""

Compile = Literal["none", "kernels", "cuda-graphs"]
"""What `torch.compile` does for a training step: nothing, fuse its kernels, or also replay them as graphs."""


class Strict(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LoopSettings(Strict):
    """What the training loop needs to know."""

    samples: PositiveInt = 1_000_000  # length of training: 200 epochs of 5,000
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 1e-4

    @property
    def steps(self) -> int:
        return -(-self.samples // self.batch_size)


class TrainingSettings(LoopSettings):
    """What every trainable method can be told.

    Add only fields here. A function or a validator would change the code of every user's models.
    """

    validations: PositiveInt = 200  # evenly spaced
    precision: Literal["float32", "bfloat16", "auto"] = "float32"  # auto: bfloat16 if the hardware has it
    flips: bool = True
    match_grade: bool = False  # draw each unpaired target with its input's retinopathy grade
    scale: PositiveInt = 1  # the method works at this multiple of the preset's image size
    pretrained: str | None = None  # a key of `fundusbench.nn.pretrained.SOURCES`, or a .safetensors file

    fresh_degradations: bool = False  # degrade each sample anew, in place of the one stored degradation
    group_size: PositiveInt = 1  # so many samples in a row are fresh degradations of one photograph
    zooms: tuple[Annotated[float, Field(ge=1, le=4)], ...] = ()  # enlarge by one of these, then crop
    crop_side: PositiveInt | None = None  # train on random squares of this side
    inputs: Literal["simulated", "real"] = "simulated"  # real: an unpaired method gets poor photographs
    real_quality: Literal["poor", "usable", "reject"] = "poor"  # of real photographs; poor is both others

    epochs: PositiveFloat | None = None  # the length in passes over the inputs, in place of `samples`
    micro_batch: PositiveInt | None = None  # accumulate each batch's gradient, so many samples at a time
    max_gradient_norm: PositiveFloat | None = None  # of each optimiser's gradient
    weight_average: Annotated[float, Field(gt=0, lt=1)] | None = None  # the decay of averaged weights
    select_by: Literal["ssim", "psnr", "last"] = "ssim"  # which validation's weights are kept


class MixedPrecisionSettings(TrainingSettings):
    """For a method that has been seen to train as well in bfloat16."""

    precision: Literal["float32", "bfloat16", "auto"] = "auto"


class SegmenterSettings(LoopSettings):
    """A vessel segmenter. The defaults are those of the downstream task's U-Net."""

    samples: PositiveInt = 8_000  # 2,000 steps
    batch_size: PositiveInt = 4
    learning_rate: PositiveFloat = 1e-3
    decay: bool = False  # lower the rate to 0 over the second half
    network: Literal["unet", "cascade"] = "unet"
    width: PositiveInt = 64
    depth: PositiveInt = 4
    crop: PositiveInt | None = None  # train on squares of this side, instead of whole images


def with_one_length(values: Values) -> Values:
    """Whoever gives `samples` means them, also for a method whose own length is in `epochs`."""
    return {"epochs": None, **values} if "samples" in values else values


def steps_of(settings: TrainingSettings, photographs: int) -> int:
    """An epoch makes one group of each of the photographs that are its inputs."""
    if settings.epochs is None:
        return settings.steps
    return math.ceil(round(settings.epochs * photographs * settings.group_size / settings.batch_size, 6))


def accumulates(settings: TrainingSettings) -> bool:
    return settings.micro_batch is not None and settings.micro_batch < settings.batch_size


def is_own_file(pretrained: str) -> bool:
    return pretrained.endswith(".safetensors")
