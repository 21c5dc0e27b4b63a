"""Everything that users call, on two cores and with start-up, at a usual size and at ten times that."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import PIL.Image
import yaml

from benchmarks.timing import Timing, compare, heading, row
from fundusbench.data.field import crop_photograph
from fundusbench.data.images import read_image
from fundusbench.method import Trainable, build
from fundusbench.runtime.provenance import provenance
from fundusbench.training.checkpoint import write_state

FILES, SIDE = 24, 2048  # for the commands that take folders
PHOTOGRAPHS, VESSEL_IMAGES = 200, 8  # for the workflow
STAGES = {
    "Check and split photographs": "data/copies/manifest",
    "Crop, degrade and store them": "data/copies/training/128px",
    "Enhance with Relight": "runs/relight.seed0/enhanced/copies",
    "Score": "runs/relight.seed0/scores",
    "Train and score the downstream segmenter": "runs/relight.seed0/tasks/segmentation.drive",
    "Audit": "runs/relight.seed0/tasks/audit.probes",
    "Tables": "tables",
    "Figures and report": "figures",
}
PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); " + (
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)  # from a small parent, because a child's peak starts at its parent's


def timed(folder: Path, *arguments: object, items: int = 1) -> Timing:
    command = [sys.executable, "-c", PEAK, sys.executable, "-m", "fundusbench", *map(str, arguments)]
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith(("_THREADS", "_THREADS_NUM"))
    }
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Timing((time.perf_counter() - started) / items, int(done.stdout) / 2**20)


def copies(files: list[Path], count: int, folder: Path, name: str = "", first: int = 0) -> Path:
    folder.mkdir(parents=True)
    for number in range(count):
        file = files[number % len(files)]
        (folder / f"{first + number}{name}{file.suffix}").symlink_to(file.resolve())
    return folder


def folders(folder: Path, camera: list[Path]) -> None:
    files = [folder / f"{number}.jpg" for number in range(len(camera))]
    for path, file in zip(camera, files, strict=True):
        PIL.Image.fromarray(crop_photograph(read_image(path), SIDE)[0]).save(file, quality=92)
    few, many = (copies(files, count, folder / str(count)) for count in (FILES, 10 * FILES))

    heading(f"Command, for each JPEG of {SIDE} px", f"{FILES} files", f"{10 * FILES} files")
    timings = {}
    for command, output in (("enhance", "{}-enhanced"), ("degrade", "{}-degraded"), ("score", "{}-enhanced")):
        timings[command] = [
            timed(folder, command, x, output.format(x), items=int(x.name)) for x in (few, many)
        ]
        row(f"`{command}`", *timings[command])

    tpot = build("tpot", {}, 256)  # untrained, which takes the same time
    assert isinstance(tpot, Trainable)
    write_state(folder / "tpot", {"method": "tpot", "settings": {}, "size": 256, "weights": tpot.weights()})
    heading("Work", "Ours", "Peer", "Its time", "Ratio")
    theirs = timed(folder, "enhance", few, "by-tpot", "--weights", "tpot", items=FILES)
    compare(
        f"`enhance`, for each of {FILES} files",
        timings["enhance"][0],
        "TPOT's generator at paper width",
        theirs,
    )


def workflow(folder: Path, drive: Path, times: int) -> tuple[Timing, Timing, dict[str, float]]:
    """A `laptop` run of one method, hardly trained, on copies of DRIVE's photographs."""
    copies(sorted(drive.glob("*/images/*.tif")), times * PHOTOGRAPHS, folder / "copies")
    for part, first in (("training", 0), ("test", times * VESSEL_IMAGES)):
        for kind, name in (("images", f"_{part}"), ("1st_manual", "_manual1"), ("mask", f"_{part}_mask")):
            files = sorted((drive / part / kind).glob("[0-9]*"))
            copies(files, times * VESSEL_IMAGES, folder / "drive" / part / kind, name, first)
    share = times * PHOTOGRAPHS // 5
    config = {
        "preset": "laptop",
        "photographs": "copies",
        "drive": "drive",
        "split": {"inputs": share, "targets": share, "validation": share, "test": 2 * share},
        "methods": ["relight", "identity"],
        "metrics": ["ssim", "psnr", "ssim_fov", "psnr_fov", "segmentation", "audit"],
        "repeats": 1,
        "training": {"samples": 8},
        "judge": {"samples": 800},
    }
    for name, content in (
        ("config/config", config),
        ("data/copies", {"kind": "photographs", "folder": "copies"}),
    ):
        (path := folder / f"{name}.yaml").parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(content))
    preparing, rest = timed(folder, "run", "results/laptop/data/copies/128px"), timed(folder, "run")
    return (
        preparing,
        rest,
        {stage: provenance(folder / "results/laptop" / job).seconds for stage, job in STAGES.items()},
    )


def eyeq_stand_ins(folder: Path, patients: int) -> None:
    """Empty files under EyeQ's names."""
    for half, part in enumerate(("train", "test")):
        (folder / part).mkdir(parents=True)
        names = [f"{patient}_{eye}.jpeg" for patient in range(half, patients, 2) for eye in ("left", "right")]
        for name in names:
            (folder / part / name).touch()
        rows = "".join(f"{place},{name},0,0\n" for place, name in enumerate(names))
        (folder / f"Label_EyeQ_{part}.csv").write_text(",image,quality,DR_grade\n" + rows)


def run(drive: Path, camera: list[Path]) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        eyeq_stand_ins(folder / "eyeq", 8409)
        heading("Command", "Time")
        for words in ("--help", "methods", "check --method relight", "run --dry-run"):
            row(f"`{words}`", timed(folder, *words.split()))
        for words in ("run --dry-run --preset paper", "run --dry-run --preset full"):
            row(f"`{words}`", timed(folder, *words.split(), "--eyeq", "eyeq", "--drive", drive.resolve()))
        shutil.rmtree(folder / "eyeq")
        folders(folder, camera)

        preparing, rest, stages = zip(
            *(workflow(folder / f"run{times}", drive, times) for times in (1, 10)), strict=True
        )
        heading(
            "Job, on one core",
            *(f"{n * PHOTOGRAPHS:,} photographs, {2 * n * VESSEL_IMAGES} labelled" for n in (1, 10)),
        )
        for stage in STAGES:
            row(stage, *(f"{each[stage]} s" for each in stages))
        row("`run` up to the stored photographs, and its largest process", *preparing)
        row("`run` from there on", *rest)
