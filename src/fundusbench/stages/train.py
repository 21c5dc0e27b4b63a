"""Train one method with one seed, and keep the weights that validation selects."""

from contextlib import closing

import torch

from fundusbench.data.arrays import Part
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Train
from fundusbench.training import loop
from fundusbench.training.board import Board
from fundusbench.training.checkpoint import write_state
from fundusbench.training.methods import method_training


def run(job: Job, request: Train) -> None:
    data, segmenter, device = job.inputs["data"], job.inputs.get("segmenter"), torch.device(job.device)
    method, settings, seed = request.method, request.settings, request.seed
    code, real = request.degradation, job.inputs.get("real")
    training = method_training(
        method, settings, request.paired, seed, data, segmenter, device, job.compile, code, real
    )
    training.name = job.name

    first_phase = job.inputs.get("first_phase")
    if request.start and not (first_phase and (first_phase / loop.CHECKPOINT).exists()):
        first_phase = job.state / "first_phase"  # it was left out for a model that has turned out not to fit
        if not (job.state / loop.CHECKPOINT).exists():
            loop.run(training, first_phase, int(request.start * training.steps))
    branch_point = first_phase / loop.CHECKPOINT if first_phase else None
    name = job.name.removeprefix("runs/").removesuffix("/model").replace("/", ".")
    with closing(Board(job.results / "tensorboard" / name)) as board:
        loop.run(training, job.state, int(request.stop * training.steps), branch_point, board.show_row)

    loop.write_history(training, job.output / "history.csv")
    job.notes["training_seconds"] = training.record.seconds
    job.notes["precision"] = "bfloat16" if training.bfloat16 else "float32"
    job.notes["compile"] = job.compile
    if request.stop < 1:
        loop.save(training, job.output / loop.CHECKPOINT)
    else:
        job.notes["kept_step"] = training.record.best["step"]
        size = Part(data / "inputs")["low"].shape[1]
        about = {"method": method, "settings": settings, "size": size, "seed": seed}
        write_state(job.output / "weights.safetensors", about | training.record.best)
        for optimizer in training.optimizers.values():  # half of the checkpoint, and no step is left for them
            optimizer.state.clear()
        loop.save(training, job.state / loop.CHECKPOINT)
