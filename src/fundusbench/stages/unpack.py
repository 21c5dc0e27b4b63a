"""Check that a pack's test images are ours, and write its scores and histories as a run's."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from fundusbench.data.sources.manifest import Manifest
from fundusbench.errors import BenchError
from fundusbench.packs.archive import Pack
from fundusbench.packs.contents import IMAGES, REMARKS, SEEN, TRAINING
from fundusbench.packs.images import WITNESS, Summaries, differences, summarise, unlike
from fundusbench.packs.overlap import BITS, seen_before
from fundusbench.packs.records import shareable
from fundusbench.packs.requests import Images, Unpack
from fundusbench.packs.scores import unpacked_history, unpacked_scores, write_text
from fundusbench.runtime.job import Job
from fundusbench.runtime.provenance import HISTORY, PROVENANCE, Provenance, provenance

MOST_SEEN = 100_000  # training photographs


class Marks(BaseModel):
    """What the report's curves read of a model's record."""

    start: float = Field(ge=0, le=1)
    kept_step: int | None


def run(job: Job, request: Unpack) -> None:
    with Pack(Path(request.file)) as pack:
        theirs = pack.checked(dict[str, Summaries], pack.json(IMAGES), IMAGES)

        def differing(name: str, images: Images) -> list[str]:
            return list(
                differences(summarise(job.results / images.folder), theirs.get(name, {}), images.size)
            )

        found = [
            f"{images.label}: {'; '.join(words[:3])}{'; and more' * (len(words) > 3)}"
            for name, images in request.shared.items()
            if (words := differing(name, images))
        ]
        if found:
            raise BenchError(
                f"{pack.path} was tested on other images, so its rows cannot join. " + ". ".join(found)
            )
        for images in request.unseen:
            refuse_overlap(job, pack, images)

        for folder, sources in request.runs.items():
            for source in sources:
                write_text(
                    job.output / folder / source / "scores.csv", unpacked_scores(pack, f"{folder}/{source}")
                )
            unpack_training(pack, f"{folder}/model", job.output)
        training = differing(TRAINING, request.training)
        said = remarks(job, pack, request, training)
        said["registration"] = [*registrations(job, pack, request, theirs)]
        (job.output / REMARKS).write_text(json.dumps(said))


def refuse_overlap(job: Job, pack: Pack, images: Images) -> None:
    seen = pack.read(SEEN)
    if not 0 < len(seen) <= MOST_SEEN * BITS // 8 or len(seen) % (BITS // 8):
        raise pack.refusal(f"its {SEEN} is damaged, or has over {MOST_SEEN:,} photographs")
    manifest = Manifest(job.results / images.manifest)
    if files := seen_before(job.results / images.folder, manifest, seen, job.threads):
        raise BenchError(
            f"the models of {pack.path} have learnt from {len(files):,} of the pictures of {images.label}, "
            f"such as {files[0]}. Remove those, or give the pack `weights: false` to take only its scores."
        )


def unpack_training(pack: Pack, folder: str, output: Path) -> None:
    if pack.has(name := f"{folder}/{HISTORY}") and (history := unpacked_history(pack, name)):
        write_text(output / name, history)
    if pack.has(name := f"{folder}/{PROVENANCE}"):
        record = shareable(pack.checked(Provenance, pack.json(name), name))  # so it points to nothing here
        marks = {"start": record.settings.get("start", 0), "kept_step": getattr(record, "kept_step", None)}
        checked = pack.checked(Marks, marks, name)
        record.settings |= {"start": checked.start} if "start" in record.settings else {}
        record.model_copy(update={"kept_step": checked.kept_step}).save(output / folder)


def registrations(job: Job, pack: Pack, request: Unpack, theirs: dict[str, Summaries]) -> Iterator[str]:
    for name, images in request.shared.items():
        if (job.results / images.folder / WITNESS).exists():
            ours = summarise(job.results / images.folder)[WITNESS]
            if count := unlike(ours, theirs[name][WITNESS], "low", images.size):
                yield (
                    f"In {pack.path.name}, {count:,} of the {ours.count:,} second photographs of "
                    f"{name.partition('/')[0]} have other pixels, or were registered differently."
                )


def remarks(job: Job, pack: Pack, request: Unpack, training: list[str]) -> dict[str, list[str]]:
    name, how = pack.path.name, "; ".join(training[:3])
    rejudged = (
        request.judged and pack.contents().judge != provenance(job.results / "segmenters/judge").weights
    )
    return {
        "training": [f"The models of {name} were trained on other data: {how}."] * bool(training),
        "judge": [f"The judge of {name} has the same settings as the one here, and other weights."]
        * rejudged,
    }
