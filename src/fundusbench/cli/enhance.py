"""`fundusbench enhance`."""

import hashlib
import os
import sys
from collections.abc import Collection
from pathlib import Path
from threading import Lock

import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from fundusbench.cli.folders import Failures, photographs
from fundusbench.cli.review import Review, Setting, check_page
from fundusbench.data.formats.encoding import encode
from fundusbench.data.images import naming, read_pixels
from fundusbench.data.listing import stem
from fundusbench.errors import BenchError
from fundusbench.restore import SHIPPED, Photograph, Restorer, why_no_retina
from fundusbench.util.files import checksum, fingerprint, replacing

# Raise this when an input can give another result than before, so that earlier results are checked.
EDITION = 4


class Ledger:
    """Which files this command wrote, and from what. It alone tells them from a user's own files.

    Each line holds the format, a result's checksum, and a fingerprint of what it was made from.
    """

    NAME, FORMAT = ".fundusbench-enhanced", "1"

    def __init__(self, folder: Path) -> None:
        self.path, self.lock = folder / self.NAME, Lock()
        lines = self.path.read_text(errors="replace").splitlines() if self.path.exists() else []
        self.entries = {tuple(words[1:]) for line in lines if len(words := line.split()) == 3}
        self.results = {result for result, _ in self.entries}

    def add(self, result: str, origin: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.lock, self.path.open("a") as file:
            file.write(f"\n{self.FORMAT} {result} {origin}")


def enhance(
    source: Path,
    destination: Path,
    weights: Path | None,
    page: Path | None,
    bits: int | None = None,
    insist: bool = False,
) -> None:
    if page:
        check_page(page)
    failures = Failures()
    folder, targets = plan(source, destination, failures)
    ledger, torch_threads = Ledger(folder), torch.get_num_threads()
    inputs = {path.resolve() for path in targets}
    torch.set_num_threads(1 if len(targets) > 1 else torch_threads)  # several photographs fill the cores
    restore, model = Restorer(weights or SHIPPED), checksum(weights or SHIPPED)
    review = Review(page, Setting(source, folder, weights, model)) if page else None

    def process(name: str) -> bool:
        """Whether there was anything left to do."""
        path, target = Path(name), targets[Path(name)]
        if target.resolve() in inputs:
            raise BenchError(f"{path}: its result would overwrite the input {target}")
        present = checksum_of(target) if os.path.lexists(target) else None
        if present and present not in ledger.results:
            raise BenchError(f"{path}: {target} is not a result of this command. Move it, to have one made.")
        origin = fingerprint(checksum_of(path), model, bits, EDITION)
        finished = (present, origin) in ledger.entries
        if finished and not review:
            return False
        pixels = read_pixels(path, bits=bits)
        with naming(path):
            photograph = Photograph(pixels, insist or finished)
            flags = photograph.flags
            if doubt := why_no_retina(photograph):
                if not (insist or finished):
                    raise BenchError(f"no retina found: {doubt}. If it is one, use --insist.")
                flags = [f"No retina found: {doubt}", *flags]
            if not finished:
                finished = not save(
                    encode(restore.enhance(photograph), target, path), target, origin, present
                )
        if flags:
            tqdm.write(f"Flagged: {path}: {'. '.join(flags)}", sys.stderr)
        if review:
            review.add(path, target, photograph, flags)
        return not finished

    def save(content: bytes, target: Path, origin: str, present: str | None) -> bool:
        """Whether that changed the file."""
        result = hashlib.sha256(content).hexdigest()
        ledger.add(result, origin)  # first, so that a kill never leaves a result unrecorded
        if result != present:
            with replacing(target) as partial:
                partial.write_bytes(content)
        return result != present

    with threadpool_limits(1, "blas"):
        done = list(failures.survivors(process, [str(path) for path in targets]))
    print(f"Enhanced {sum(done):,} into {destination}; {len(done) - sum(done):,} were there already")
    if review:
        review.write(failures)
        print(f"Wrote {page}, with {sum(bool(case.flags) for case in review.cases):,} flagged")
    failures.conclude()


def plan(source: Path, destination: Path, failures: Failures) -> tuple[Path, dict[Path, Path]]:
    """The folder of results, and each input's result."""
    if source.is_file() and stem(destination.name) != destination.name and not destination.is_dir():
        return destination.parent, {source: destination}
    if destination.exists() and not destination.is_dir():
        raise BenchError(f"{destination} is a file: give a folder for the results")
    root = source.parent if source.is_file() else source
    if destination.resolve() == root.resolve():
        raise BenchError(f"the results would overwrite the inputs: choose another folder than {destination}")
    files = without_results(photographs(source, failures).values(), source)
    return destination, {path: destination / path.relative_to(root) for path in files}


def without_results(files: Collection[Path], source: Path) -> list[Path]:
    """Results that an earlier call left in a sub-folder are no inputs."""
    ledgers = {path.parent: Ledger(path.parent) for path in source.glob(f"*/**/{Ledger.NAME}")}
    return [
        path
        for path in files
        if not any(
            checksum_of(path) in ledgers[folder].results for folder in path.parents if folder in ledgers
        )
    ]


def checksum_of(path: Path) -> str:
    """Broken links, pipes and locked files get one that matches no result. Reading them names the cause."""
    return checksum(path) if os.access(path, os.R_OK) and path.is_file() else "unreadable"
