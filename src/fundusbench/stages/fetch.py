"""Put pretrained weights in the cache, unless they are there."""

from fundusbench.nn import pretrained
from fundusbench.runtime.job import Job
from fundusbench.util.files import checksum


def run(job: Job, weights: str) -> None:
    (job.output / "sha256.txt").write_text(checksum(pretrained.fetch(weights)) + "\n")
    job.notes["stamp"] = stamp(weights)


def stamp(weights: str) -> list[int]:
    """The cached file's size and date, by which planning notices that it has gone or changed."""
    path = pretrained.cached(weights)
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else []
