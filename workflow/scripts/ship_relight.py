"""Train the weights that `fundusbench enhance` ships with. docs/model-card.md gives the commands.

Each step keeps a checkpoint in the folder `work`, so the script resumes if it is run again.
No validation or test patient is trained on.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

import fundusbench.methods.relight as relight
import fundusbench.methods.shipped as shipped
import torch
from shipping.judging import fit_poorness
from shipping.mending import Mending
from shipping.photographs import DEVICE, SIZE, clean_batches, is_held_back, stored
from shipping.revealing import Revealing, crops, simulated_views
from shipping.views import stored_views

from fundusbench.cli.folders import photographs
from fundusbench.data.arrays import Part
from fundusbench.data.sources.manifest import Manifest, ManifestLine
from fundusbench.method import Aids, Learner, Trainable, place
from fundusbench.runtime.job import Job
from fundusbench.settings import SegmenterSettings, Strict
from fundusbench.stages import augment, segmenter
from fundusbench.stages.requests import Augment, TrainSegmenter
from fundusbench.training import loop
from fundusbench.training.checkpoint import write_state
from fundusbench.training.methods import Validation
from fundusbench.training.step import Training

Weights = dict[str, torch.Tensor]

LIGHTING = relight.Settings(samples=280_000, batch_size=32, patterns=4096, jitter=0.03, detail_widths=())
DETAIL = relight.Settings(samples=20_000, batch_size=4, patterns=1024, jitter=0.1)
RESTRAINT = 0.7  # of the detail branch: on validation images, more invents vessels and less dims lesions
HAZE = LIGHTING.model_copy(
    update={"samples": 208_000, "patterns": 2048, "jitter": 0.04, "learning_rate": 1.5e-3}
)
REVEALING = [(4000, 0.0), (3500, 2.0)]  # each round's steps, and its weight on the agreement of vessels
VESSELS = SegmenterSettings(
    width=8, depth=2, crop=48, batch_size=8, samples=12_000, learning_rate=4e-3, decay=True
)


def train(
    folder: Path,
    learner: Learner,
    batches: Callable[[int], Any],
    steps: int,
    seed: int = 0,
    validate: Validation | None = None,
) -> Weights:
    """The best weights if there is a validation, and else the last."""
    training = Training(folder.name, learner, batches, steps, seed, validate=validate, precision="auto")
    loop.run(training, folder)
    return training.record.best["weights"] if validate else learner.weights()


def train_relight(
    folder: Path, method: Trainable, start: Weights, part: Part, held_out: Part | None
) -> Weights:
    place(method, DEVICE).load_state_dict(start, strict=False)
    method.setup(Aids(DEVICE))
    batches, validate = clean_batches(part, method.settings.batch_size), None
    if held_out:
        validate = Validation(method, held_out, DEVICE)
    return train(folder, method, batches, method.settings.steps, validate=validate)


def mending(
    work: Path, sharp: list[Path], further: list[Path], diseased: list[Path], held: list[Path]
) -> Weights:
    """Lighting from thumbnails, detail at full size, and then lighting again, with haze and large lesions."""
    side = relight.THUMBNAIL
    torch.manual_seed(0)
    part = stored(work / "healthy-thumbnails", sharp + further, side)
    validation = stored(work / "validation-thumbnails", held, side, degraded=True)
    lighting = train_relight(work / "first-lighting", relight.Method(LIGHTING, side), {}, part, validation)

    torch.manual_seed(0)
    method = relight.Method(DETAIL, SIZE)
    method.lighting.requires_grad_(False)
    part, validation = (
        stored(work / "eyeq", sharp, SIZE),
        stored(work / "validation", held, SIZE, degraded=True),
    )
    weights = train_relight(work / "detail", method, lighting, part, validation)
    for kind in ("weight", "bias"):
        weights[f"detail.head.{kind}"] *= RESTRAINT
        weights[f"detail.overall.{kind}"][1:] *= RESTRAINT  # the first row is the gate

    torch.manual_seed(0)
    part = stored(work / "thumbnails", sharp + further + diseased, side)
    return weights | train_relight(work / "lighting", Mending(HAZE, side), lighting, part, None)


def revealing(work: Path, views: Part, sharp: Part) -> Weights:
    torch.manual_seed(0)
    learner, simulated, done = place(Revealing(), DEVICE), simulated_views(sharp), 0
    for number, (steps, weight) in enumerate(REVEALING):
        learner.lambda_vessels = weight
        train(work / f"reveal{number}", learner, partial(crops, views, simulated, done), steps, seed=number)
        done += steps
    return learner.weights()


def page_segmenter(work: Path, drive: Path) -> None:
    (work / "vessels").mkdir(exist_ok=True)
    augment.run(
        Job("examples", work / "examples", {"manifest": drive}, work), Augment(role="page", size=SIZE)
    )
    job = Job("vessels", work / "vessels", {"data": work / "examples"}, work / "vessels-state", DEVICE.type)
    segmenter.run(job, TrainSegmenter(role="page", settings=VESSELS))


def ship(path: Path, mended: Weights, second_view: Weights, views: Part, sharp: Part) -> None:
    method = place(shipped.Method(Strict(), SIZE), DEVICE).eval()
    method.mend.load_state_dict(mended)
    method.reveal.load_state_dict(second_view, strict=False)
    fit_poorness(method.reveal, views, sharp)
    halved = {name: tensor.half() for name, tensor in method.state_dict().items()}
    write_state(path, {"method": "shipped", "settings": {}, "size": SIZE, "weights": halved})


def files(manifest: Manifest, rows: Sequence[ManifestLine]) -> list[Path]:
    return [manifest.source / row["file"] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run with EyeQ, DRIVE and DeepDRiD, such as results/laptop")
    parser.add_argument(
        "colours", type=Path, help="further good photographs of other patients; small will do"
    )
    parser.add_argument(
        "work", type=Path, help="for arrays, checkpoints and the resulting relight/ and vessels/"
    )
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    work, data = arguments.work, arguments.run / "data"
    eyeq, deepdrid = Manifest(data / "eyeq/manifest"), Manifest(data / "deepdrid/manifest")

    patients = {row["patient"] for row in eyeq.rows}
    further = [
        file for file in photographs(arguments.colours).values() if file.stem.split("_")[0] not in patients
    ]
    sharp, held = (
        files(eyeq, eyeq.part("inputs") + eyeq.part("targets")),
        files(eyeq, eyeq.part("validation")),
    )
    taught = [row for row in deepdrid.part("train") if not is_held_back(row)]
    good = [row for row in taught if row["quality"] == "good"]
    severe = [row for row in good if row["grade"] in ("3", "4")]

    mended = mending(work, sharp, further, files(deepdrid, good), 4 * held)
    views = stored_views(work / "views", deepdrid, taught)
    clear = stored(work / "sharp", sharp + files(deepdrid, severe), SIZE)
    second_view = revealing(work, views, clear)
    ship(work / "relight/weights.safetensors", mended, second_view, views, stored(work / "eyeq", sharp, SIZE))
    seen = {int(file.stem.split("_")[0]) for file in sharp + further + held}
    (work / "relight/patients.txt").write_text(fill(" ".join(map(str, sorted(seen))), 110) + "\n")
    page_segmenter(work, data / "drive/manifest")


if __name__ == "__main__":
    main()
