"""Train S_N, or the audit's judge."""

import numpy as np
import torch

from fundusbench.runtime.job import Job
from fundusbench.stages.requests import TrainSegmenter
from fundusbench.training import loop
from fundusbench.training.checkpoint import write_state
from fundusbench.training.vessels import train_segmenter
from fundusbench.util.files import derived_seed


def run(job: Job, request: TrainSegmenter) -> None:
    images, labels = (
        np.load(job.inputs["data"] / f"{name}.npy", mmap_mode="r") for name in ("image", "label")
    )
    examples, seed = list(zip(images, labels, strict=True)), derived_seed(request.role)
    training = train_segmenter(
        job.name, examples, request.settings, seed, torch.device(job.device), job.state
    )
    state = {"settings": request.settings.model_dump(), "weights": training.learner.state_dict()}
    write_state(job.output / "weights.safetensors", state)
    loop.write_history(training, job.output / "history.csv")
    job.notes.update(seed=seed, training_seconds=training.record.seconds)
