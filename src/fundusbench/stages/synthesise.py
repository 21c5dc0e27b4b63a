"""Draw retinas, and save them as the real data sets are distributed, so that the demo runs the same code."""

from pathlib import Path
from typing import Literal

import numpy as np
import PIL.Image

from fundusbench.data.images import Image
from fundusbench.data.synthetic import draw_retina
from fundusbench.data.synthetic_clinic import other_view, poorly_exposed, with_lesions
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Synthesise
from fundusbench.util.files import write_rows

SEED = 0  # of the good photographs and the vessel set
POOR, REAL, DISEASED = 1, 2, 3  # the seeds of the other people
EYES: tuple[Literal["left", "right"], ...] = ("left", "right")
FIRST_POOR = 100_000  # their number
IDRID_MASKS = {
    "microaneurysms": ("1. Microaneurysms", "MA"),
    "haemorrhages": ("2. Haemorrhages", "HE"),
    "hard_exudates": ("3. Hard Exudates", "EX"),
    "soft_exudates": ("4. Soft Exudates", "SE"),
}


def run(job: Job, request: Synthesise) -> None:
    draw_eyeq(job.output / "eyeq", request.patients, request.poor)
    draw_drive(job.output / "drive", request.vessel_images, request.patients)
    if request.real:
        draw_deepdrid(job.output / "deepdrid/regular_fundus_images", request.real)
    draw_idrid(job.output / "idrid/A. Segmentation", request.lesion_images)


def save(path: Path, image: Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image).save(path)


def draw_eyeq(folder: Path, patients: int, poor: int) -> None:
    for half, part in enumerate(("train", "test")):
        rows = []
        for patient in range(half, patients, 2):
            for eye in EYES:
                rows.append({"image": f"{patient}_{eye}.jpeg", "quality": 0, "DR_grade": 0})
                save(folder / f"{part}/{rows[-1]['image']}", draw_retina(SEED, patient, eye).image)
        for patient in range(half, poor, 2):
            rows.append({"image": f"{FIRST_POOR + patient}_left.jpeg", "quality": 1, "DR_grade": 0})
            image = poorly_exposed(draw_retina(POOR, patient, "left"), np.random.default_rng([POOR, patient]))
            save(folder / f"{part}/{rows[-1]['image']}", image)
        write_rows(folder / f"Label_EyeQ_{part}.csv", ["image", "quality", "DR_grade"], rows)


def draw_drive(folder: Path, images: int, first_patient: int) -> None:
    for number in range(2 * images):
        part, name = "test" if number < images else "training", f"{number + 1:02}"
        retina = draw_retina(SEED, first_patient + number, EYES[number % 2])
        save(folder / f"{part}/images/{name}_{part}.tif", retina.image)
        save(folder / f"{part}/1st_manual/{name}_manual1.gif", retina.vessels)
        save(folder / f"{part}/mask/{name}_{part}_mask.gif", retina.mask)


def draw_deepdrid(folder: Path, patients: int) -> None:
    """Each patient has a poor and a good view of one eye."""
    for half, part in enumerate(("regular-fundus-training", "regular-fundus-validation")):
        rows = []
        for patient in range(half * patients, (half + 1) * patients):
            random, grade, eye = np.random.default_rng([REAL, patient]), patient % 5, EYES[patient % 2]
            retina, _ = with_lesions(draw_retina(REAL, patient, eye), grade, random)
            views = (poorly_exposed(retina, random), 4), (other_view(retina, random).image, 10)
            for view, (image, clarity) in enumerate(views, 1):
                name = f"{patient}_{eye[0]}{view}"
                save(folder / f"{part}/Images/{patient}/{name}.jpg", image)
                rows.append(
                    {"patient_id": patient, "image_path": f"\\{part}\\{patient}\\{name}.jpg"}
                    | {f"{side}_eye_DR_Level": grade if side == eye else "" for side in EYES}
                    | {"Clarity": clarity, "Artifact": 0}
                )
        write_rows(folder / f"{part}/{part}.csv", list(rows[0]), rows)


def draw_idrid(folder: Path, images: int) -> None:
    for number in range(2 * images):
        part, name = "a. Training Set" if number < images else "b. Testing Set", f"IDRiD_{number + 1:02}"
        healthy = draw_retina(DISEASED, number, EYES[number % 2])
        retina, masks = with_lesions(healthy, 4, np.random.default_rng([DISEASED, number]))
        save(folder / f"1. Original Images/{part}/{name}.jpg", retina.image)
        for kind, mask in masks.items():
            place, code = IDRID_MASKS[kind]
            save(folder / f"2. All Segmentation Groundtruths/{part}/{place}/{name}_{code}.tif", mask)
