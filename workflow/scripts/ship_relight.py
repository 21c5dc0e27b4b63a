"""Train the weights that `fundusbench enhance` ships with. docs/model-card.md gives the command.

The lighting is learnt first, on thumbnails of many photographs. It is then held still while the detail
branch learns at 256 px from the sharp ones. No validation or test patient of the manifest is trained on.
Last comes the small vessel segmenter of the before-and-after page.
"""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

import torch

from fundusbench.cli.folders import photographs
from fundusbench.data.arrays import Part, streamed, write_arrays
from fundusbench.data.degradation.cofenet import draw, render
from fundusbench.data.field import read_cropped
from fundusbench.data.images import Image, shrink
from fundusbench.data.sources.manifest import Manifest
from fundusbench.method import Aids, Batch, Trainable, build, place
from fundusbench.nn.tensors import to_tensor
from fundusbench.runtime.job import Job
from fundusbench.settings import SegmenterSettings
from fundusbench.stages import augment, segmenter
from fundusbench.stages.requests import Augment, TrainSegmenter
from fundusbench.training import loop
from fundusbench.training.batches import shuffled
from fundusbench.training.checkpoint import write_state
from fundusbench.training.inference import resized
from fundusbench.training.methods import Validation
from fundusbench.training.step import Training
from fundusbench.util.files import write_rows

SIZE, THUMBNAIL = 256, 64
LIGHTING = {"samples": 280_000, "batch_size": 32, "patterns": 4096, "jitter": 0.03, "detail_widths": []}
DETAIL = {"samples": 20_000, "batch_size": 4, "patterns": 1024, "jitter": 0.1}
RESTRAINT = 0.7  # of the detail branch: on validation images, more invents vessels and less dims lesions
VESSELS = SegmenterSettings(
    width=8, depth=2, crop=48, batch_size=8, samples=12_000, learning_rate=4e-3, decay=True
)
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def stored(folder: Path, files: Sequence[Path], size: int, degraded: bool = False) -> Part:
    def arrays(index: int) -> dict[str, Image]:
        clean, mask = read_cropped(files[index])
        low = {"low": render(clean, mask, draw(0, str(index)))} if degraded else {}
        return {name: shrink(array, size) for name, array in {"clean": clean, "mask": mask, **low}.items()}

    if not (folder / "images.csv").exists():
        write_arrays(folder, len(files), streamed(arrays, range(len(files)), os.cpu_count() or 1))
        write_rows(folder / "images.csv", ["image"], ({"image": file.stem} for file in files))
    return Part(folder)


def batch(part: Part, count: int, step: int) -> Batch:
    chosen = shuffled(len(part), 0, step, count)
    sides = [(), (2,), (3,), (2, 3)][step % 4]
    clean, mask = (to_tensor(part[name][chosen], DEVICE).flip(sides) for name in ("clean", "mask"))
    if margin := (0, 0, 0, 5, 8)[step % 5] * (clean.shape[-1] == THUMBNAIL):  # as if the frame cut the field
        clean, mask = (resized(x[..., margin:-margin, margin:-margin], THUMBNAIL) for x in (clean, mask))
    return Batch(clean, clean, mask)


def train(folder: Path, settings: dict[str, Any], part: Part, held_out: Part, given: dict[str, Any]) -> Any:
    """The best weights. Those that are `given` stay as they are."""
    torch.manual_seed(0)
    method = place(build("relight", settings, part["clean"].shape[1]), DEVICE)
    assert isinstance(method, Trainable)
    method.load_state_dict(method.state_dict() | given)
    for name in given:
        method.get_parameter(name).requires_grad_(False)
    method.setup(Aids(DEVICE))
    training = Training(
        folder.name,
        method,
        partial(batch, part, method.settings.batch_size),
        method.settings.steps,
        seed=0,
        validate=Validation(method, held_out, DEVICE),
        precision="auto",
    )
    loop.run(training, folder)
    loop.say(
        training, f"{training.record.seconds / 60:.0f} minutes, SSIM {training.record.best['validation']:.4f}"
    )
    return training.record.best["weights"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run whose data is prepared, such as results/laptop")
    parser.add_argument(
        "colours", type=Path, help="further good photographs of other patients; small will do"
    )
    parser.add_argument(
        "work", type=Path, help="for arrays, checkpoints and the resulting relight/ and vessels/"
    )
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    manifest, work = Manifest(arguments.run / "data/eyeq/manifest"), arguments.work

    def files(*parts: str) -> list[Path]:
        return [manifest.source / row["file"] for part in parts for row in manifest.part(part)]

    patients = {row["patient"] for row in manifest.rows}
    further = [
        file for file in photographs(arguments.colours).values() if file.stem.split("_")[0] not in patients
    ]
    sharp, held_out = files("inputs", "targets"), 4 * files("validation")
    lighting = train(
        work / "lighting",
        LIGHTING,
        stored(work / "thumbnails", sharp + further, THUMBNAIL),
        stored(work / "validation-thumbnails", held_out, THUMBNAIL, degraded=True),
        given={},
    )
    weights = train(
        work / "detail",
        DETAIL,
        stored(work / "sharp", sharp, SIZE),
        stored(work / "validation", held_out, SIZE, degraded=True),
        given=lighting,
    )
    settings = build("relight", DETAIL, SIZE).settings.model_dump()
    halved = {name: tensor.half() for name, tensor in weights.items()}
    for kind in ("weight", "bias"):
        halved[f"detail.head.{kind}"] *= RESTRAINT
        halved[f"detail.overall.{kind}"][1:] *= RESTRAINT  # the first row is the gate
    about = {"method": "relight", "settings": settings, "size": SIZE, "seed": 0}
    write_state(work / "relight/weights.safetensors", about | {"weights": halved})
    seen = {int(file.stem.split("_")[0]) for file in sharp + further + held_out}
    (work / "relight/patients.txt").write_text(fill(" ".join(map(str, sorted(seen))), 110) + "\n")

    (work / "vessels").mkdir(exist_ok=True)
    inputs = {"manifest": arguments.run / "data/drive/manifest"}
    augment.run(Job("examples", work / "examples", inputs, work), Augment(role="page", size=SIZE))
    job = Job("vessels", work / "vessels", {"data": work / "examples"}, work / "vessels-state", DEVICE.type)
    segmenter.run(job, TrainSegmenter(role="page", settings=VESSELS))


if __name__ == "__main__":
    main()
