"""Draw retinas, and save them as EyeQ and DRIVE are distributed, so that the demo runs the same code."""

from typing import Literal

import PIL.Image

from fundusbench.data.synthetic import draw_retina
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Synthesise
from fundusbench.util.files import write_rows

SEED = 0
EYES: tuple[Literal["left", "right"], ...] = ("left", "right")


def run(job: Job, request: Synthesise) -> None:
    patients, vessel_images = request.patients, request.vessel_images

    def save(name: str, array: "PIL.Image.SupportsArrayInterface") -> None:
        path = job.output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(array).save(path)

    for half, part in enumerate(("train", "test")):
        rows = []
        for patient in range(half, patients, 2):
            for eye in EYES:
                rows.append({"image": f"{patient}_{eye}.jpeg", "quality": 0, "DR_grade": 0})
                save(f"eyeq/{part}/{rows[-1]['image']}", draw_retina(SEED, patient, eye).image)
        write_rows(job.output / f"eyeq/Label_EyeQ_{part}.csv", ["image", "quality", "DR_grade"], rows)

    for number in range(2 * vessel_images):
        part, name = "test" if number < vessel_images else "training", f"{number + 1:02}"
        retina = draw_retina(SEED, patients + number, EYES[number % 2])
        save(f"drive/{part}/images/{name}_{part}.tif", retina.image)
        save(f"drive/{part}/1st_manual/{name}_manual1.gif", retina.vessels)
        save(f"drive/{part}/mask/{name}_{part}_mask.gif", retina.mask)
