"""`fundusbench degrade`."""

import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from fundusbench.cli.folders import Failures, photographs
from fundusbench.data.degradation.cofenet import CODES, Draws, draw, render
from fundusbench.data.field import read_cropped
from fundusbench.data.images import Image, read_image, write_png
from fundusbench.errors import BenchError
from fundusbench.util.files import replacing

ROUNDING = 2  # grey levels by which a degraded picture may differ when it is rendered again


@dataclass(frozen=True)
class Outputs:
    clean: Path
    degraded: Path
    draws: Path

    @classmethod
    def of(cls, image: str, destination: Path) -> "Outputs":
        clean, degraded = (destination / folder / f"{image}.png" for folder in ("clean", "degraded"))
        return cls(clean, degraded, destination / "draws" / f"{image}.json")

    def present(self) -> list[Path]:
        return [path for path in (self.degraded, self.clean, self.draws) if os.path.lexists(path)]

    def are_ours(self, clean: Image, mask: Image) -> bool:
        """Our files are their own record: the degraded picture follows from the clean one and the draws.

        `clean` and `mask` are the crop of the photograph as it is now.
        """
        try:
            draws = Draws.model_validate_json(self.draws.read_bytes())
            earlier = read_image(self.clean) if self.clean in self.present() else clean
            unchanged = np.array_equal(earlier, clean)
            if self.degraded not in self.present():
                return unchanged
            degraded = read_image(self.degraded)
            if not unchanged:  # the photograph was replaced, so only the pair still shows its field
                mask = (earlier | degraded).max(axis=2)
            expected = render(earlier, mask, draws)
        except (BenchError, OSError, ValueError):
            return False
        return degraded.shape == expected.shape and cv2.norm(degraded, expected, cv2.NORM_INF) <= ROUNDING


def degrade(source: Path, destination: Path, seed: int, code: str, bits: int | None = None) -> None:
    if code not in CODES:
        raise BenchError(f"--code is {code}: choose from {', '.join(CODES)}")
    failures = Failures()
    files = outside(photographs(source, failures), source, destination)

    def write_pair(image: str) -> bool:
        clean, mask = read_cropped(files[image], bits)
        outputs, draws = Outputs.of(image, destination), draw(seed, image, code)
        if (present := outputs.present()) and not outputs.are_ours(clean, mask):
            raise BenchError(
                f"{files[image]}: its pair would overwrite what this command did not write, or what was "
                f"edited since. Move {', '.join(map(str, present))}, to have one made."
            )
        degraded = render(clean, mask, draws)
        for path in present:  # a kill must not leave old pictures with new draws
            path.unlink()
        with replacing(outputs.draws) as partial:
            partial.write_text(draws.model_dump_json())
        write_png(outputs.clean, clean)
        write_png(outputs.degraded, degraded)
        return True

    with threadpool_limits(1):  # the photographs already keep every core busy
        print(f"Wrote {sum(failures.survivors(write_pair, files)):,} pairs to {destination}")
    failures.conclude()


def outside(files: dict[str, Path], source: Path, destination: Path) -> dict[str, Path]:
    """`files` without the outputs of an earlier call. Any other file that could be overwritten is refused."""
    kept = dict(files)
    for folder in ((destination / name).resolve() for name in ("clean", "degraded")):
        for image, path in files.items():
            if (place := path.resolve()).is_relative_to(folder):
                ours = (destination / "draws" / place.relative_to(folder)).with_suffix(".json").exists()
                if not ours or path.is_symlink() or source.resolve().is_relative_to(folder):
                    raise BenchError(
                        f"{path} lies where the outputs go: choose another folder than {destination}"
                    )
                del kept[image]
    return kept
