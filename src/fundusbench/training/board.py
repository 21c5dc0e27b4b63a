"""A training's losses, validation scores and sample pictures, in TensorBoard's format."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboardX import SummaryWriter

from fundusbench.nn.tensors import to_images
from fundusbench.training.methods import Validation
from fundusbench.training.step import Training

PICTURES = 20  # in a whole training
TAGS = {"validation": "validation/ssim", "validation_psnr": "validation/psnr"}


@dataclass
class Board:
    """It shows only what the training has computed anyway, so it cannot change the weights."""

    folder: Path
    writer: SummaryWriter | None = None

    def show_row(self, training: Training[Any]) -> None:
        """The newest of the history."""
        history = training.record.history
        row = dict(history[-1])
        step = int(row.pop("step"))
        if not self.writer:
            if len(history) == 1:  # whatever is there is of another model
                shutil.rmtree(self.folder, ignore_errors=True)
            # TensorBoard then drops what an earlier attempt wrote after its last checkpoint.
            self.writer = SummaryWriter(
                str(self.folder), purge_step=step, flush_secs=20, filename_suffix=f".{step:09}"
            )
        for column, value in row.items():
            self.writer.add_scalar(TAGS.get(column, column), value, step)
        is_due = step == training.steps or (len(history) - 1) % math.ceil(training.rows / PICTURES) == 0
        if is_due and isinstance(training.validate, Validation):
            picture = np.vstack(list(to_images(torch.cat(training.validate.sample, 3))))
            self.writer.add_image("validation/input_output_original", picture, step, dataformats="HWC")

    def close(self) -> None:
        if self.writer:
            self.writer.close()
