"""`fundusbench enhance`."""

import hashlib
import io
from collections.abc import Collection
from pathlib import Path
from threading import Lock

import PIL.Image
import torch

from fundusbench.cli.folders import Failures, photographs
from fundusbench.cli.review import Review
from fundusbench.data.images import FORMATS, Image, read_image
from fundusbench.data.listing import stem
from fundusbench.errors import BenchError
from fundusbench.restore import SHIPPED, Restorer
from fundusbench.util.files import checksum, fingerprint, replacing

SAVING = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {"compress_level": 1}}


class Ledger:
    """Which files this command wrote, and from what. It alone tells them from a user's own files.

    Each line holds the format, a result's checksum, and a fingerprint of its input and weights.
    """

    NAME, FORMAT = ".fundusbench-enhanced", "1"

    def __init__(self, folder: Path) -> None:
        self.path, self.lock = folder / self.NAME, Lock()
        lines = self.path.read_text(errors="replace").splitlines() if self.path.exists() else []
        self.entries = {tuple(words[1:]) for line in lines if len(words := line.split()) == 3}
        self.results = {result for result, _ in self.entries}

    def add(self, content: bytes, origin: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.lock, self.path.open("a") as file:
            file.write(f"\n{self.FORMAT} {hashlib.sha256(content).hexdigest()} {origin}")


def enhance(source: Path, destination: Path, weights: Path | None, page: Path | None) -> None:
    if page and (page.suffix.lower() not in (".html", ".htm") or page.is_dir()):
        raise BenchError(f"--page is {page}: give a file such as review.html")
    folder, targets = plan(source, destination)
    ledger, torch_threads = Ledger(folder), torch.get_num_threads()
    inputs = {path.resolve() for path in targets}
    torch.set_num_threads(1 if len(targets) > 1 else torch_threads)  # several photographs fill the cores
    restore, model = Restorer(weights or SHIPPED), checksum(weights or SHIPPED)
    review = Review() if page else None

    def process(name: str) -> bool:
        """Whether there was anything left to do."""
        path, target = Path(name), targets[Path(name)]
        if target.resolve() in inputs:
            raise BenchError(f"{path}: its result would overwrite the input {target}")
        origin, present = fingerprint(checksum(path), model), target.exists() and checksum(target)
        if present and present not in ledger.results:
            raise BenchError(f"{path}: {target} is not a result of this command. Move it, to have one made.")
        finished = (present, origin) in ledger.entries
        if finished and not review:
            return False
        before = read_image(path)
        try:
            after = read_image(target) if finished else restore(before)
        except BenchError as error:
            raise BenchError(f"{path}: {error}") from None
        if not finished:
            content = encoded(after, target)
            ledger.add(content, origin)  # first, so that a kill never leaves a result unrecorded
            with replacing(target) as partial:
                partial.write_bytes(content)
        if review:
            review.add(str(target.relative_to(folder)), before, after)
        return not finished

    failures = Failures()
    done = list(failures.survivors(process, [str(path) for path in targets]))
    print(f"Enhanced {sum(done):,} into {destination}; {len(done) - sum(done):,} were there already")
    if page and review:
        review.write(page, failures.messages)
        print(f"Wrote {page}, with {len(review.flagged):,} flagged")
    failures.conclude()


def plan(source: Path, destination: Path) -> tuple[Path, dict[Path, Path]]:
    """The folder of results, and each input's result."""
    if source.is_file() and stem(destination.name) != destination.name and not destination.is_dir():
        return destination.parent, {source: destination}
    if destination.exists() and not destination.is_dir():
        raise BenchError(f"{destination} is a file: give a folder for the results")
    root = source.parent if source.is_file() else source
    if destination.resolve() == root.resolve():
        raise BenchError(f"the results would overwrite the inputs: choose another folder than {destination}")
    files = without_results(photographs(source).values(), source)
    return destination, {path: destination / path.relative_to(root) for path in files}


def without_results(files: Collection[Path], source: Path) -> list[Path]:
    """Results that an earlier call left in a sub-folder are no inputs."""
    ledgers = {path.parent: Ledger(path.parent) for path in source.glob(f"*/**/{Ledger.NAME}")}
    return [
        path
        for path in files
        if not any(checksum(path) in ledgers[folder].results for folder in path.parents if folder in ledgers)
    ]


def encoded(image: Image, target: Path) -> bytes:
    """In the format of the name's extension. Camera metadata, which may name a patient, is left behind."""
    kind, file = PIL.Image.registered_extensions().get(target.suffix.lower()), io.BytesIO()
    kind = kind if kind in FORMATS else "PNG"
    PIL.Image.fromarray(image).save(file, kind, **SAVING.get(kind, {}))
    return file.getvalue()
