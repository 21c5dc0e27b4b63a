"""Check a folder of outputs that were made elsewhere, and store them like any other method's."""

from collections.abc import Iterator
from pathlib import Path

from fundusbench.data.arrays import Part, held_out, write_outputs
from fundusbench.data.images import Image, read_image
from fundusbench.data.listing import folded, stem, walk
from fundusbench.errors import BenchError
from fundusbench.runtime.job import Job, provenance
from fundusbench.util.files import checksum, replacing


def run(job: Job, folder: str) -> None:
    sets = dict(job.inputs)
    made = sets.pop("made", None)
    parts = dict(held_out(sets))
    files = match(
        Path(folder), [f"{name}/{row['image']}" for name, part in parts.items() for row in part.rows]
    )
    wrong: list[str] = []

    def images(name: str, part: Part) -> Iterator[Image]:
        for row, low in zip(part.rows, part["low"], strict=True):
            file = files[folded(f"{name}/{row['image']}")]
            image = read_image(Path(folder, file))
            if image.shape != low.shape:
                wrong.append(f"{file} ({image.shape[1]}×{image.shape[0]}, not {len(low)}×{len(low)})")
            yield image

    for name, part in parts.items():
        write_outputs(job.output, name, part, images(name, part))
    if wrong:
        raise BenchError(f"{folder} has images of the wrong size: {some_of(wrong)}")
    if not made:
        refuse_stale(job, folder, parts)
    else:
        record = provenance(made)
        job.notes.update(
            training_seconds=record.get("training_seconds"), images_per_second=len(files) / record["seconds"]
        )


def refuse_stale(job: Job, folder: str, parts: dict[str, Part]) -> None:
    """Outputs belong to the inputs with which they were first seen."""
    for name, part in parts.items():
        seen = job.state.with_name("seen") / name / checksum(job.output / name / "output.npy")
        inputs = checksum(part.folder / "low.npy")
        if seen.exists() and seen.read_text() != inputs:
            raise BenchError(f"{folder}/{name} was made from earlier inputs: export and enhance them again")
        with replacing(seen) as partial:
            partial.write_text(inputs)


def match(folder: Path, wanted: list[str]) -> dict[str, str]:
    """The file of each wanted image. The folder must hold those, once each, and no others."""
    files, extra, names = {}, [], {folded(name): name for name in wanted}
    for file in walk(folder):
        if (name := folded(stem(file))) in names and name not in files:
            files[name] = file
        else:
            extra.append(file)
    missing = [f"{names[name]}.png" for name in names if name not in files]
    problems = [
        f"{what}: {some_of(found)}" for what, found in (("Missing", missing), ("Extra", extra)) if found
    ]
    if problems:
        raise BenchError(f"{folder} must mirror the exported inputs. " + ". ".join(problems))
    return files


def some_of(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
