"""Describe each image by a pretrained network, once for all the measurements that read the description."""

import importlib

import numpy as np

from fundusbench.data.arrays import parts_in
from fundusbench.data.compressed import read_outputs
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Features


def run(job: Job, request: Features) -> None:
    features = importlib.import_module(f"fundusbench.eval._{request.network}").features
    enhanced = job.inputs.get("enhanced")
    for name, part in parts_in(job.inputs["images"]).items():
        images = read_outputs(enhanced, name).unpacked() if enhanced else part["low"]
        np.save(job.output / f"{name}.npy", np.asarray(features(images, job.device), np.float32))
