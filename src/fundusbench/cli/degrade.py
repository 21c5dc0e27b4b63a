"""`fundusbench degrade`."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from fundusbench.cli.folders import Failures, photographs
from fundusbench.data.degradation.cofenet import CODES, draw, render
from fundusbench.data.field import read_cropped
from fundusbench.data.images import write_png
from fundusbench.errors import BenchError
from fundusbench.util.files import replacing


def degrade(source: Path, destination: Path, seed: int, code: str) -> None:
    if code not in CODES:
        raise BenchError(f"--code is {code}: choose from {', '.join(CODES)}")
    files = outside(photographs(source), source, destination)

    def write_pair(image: str) -> bool:
        clean, mask = read_cropped(files[image])
        draws = draw(seed, image, code)
        with replacing(destination / "draws" / f"{image}.json") as partial:
            partial.write_text(draws.model_dump_json())
        write_png(destination / "clean" / f"{image}.png", clean)
        write_png(destination / "degraded" / f"{image}.png", render(clean, mask, draws))
        return True

    failures = Failures()
    with threadpool_limits(1):  # the photographs already keep every core busy
        print(f"Wrote {sum(failures.survivors(write_pair, files)):,} pairs to {destination}")
    failures.conclude()


def outside(files: dict[str, Path], source: Path, destination: Path) -> dict[str, Path]:
    """`files` without the outputs of an earlier call. Any other file that could be overwritten is refused."""
    kept = dict(files)
    for folder in ((destination / name).resolve() for name in ("clean", "degraded")):
        for image, path in files.items():
            if (real := path.resolve()).is_relative_to(folder):
                ours = (destination / "draws" / real.relative_to(folder)).with_suffix(".json").exists()
                if not ours or path.is_symlink() or source.resolve().is_relative_to(folder):
                    raise BenchError(
                        f"{path} lies where the outputs go: choose another folder than {destination}"
                    )
                del kept[image]
    return kept
