"""Put pretrained weights in the cache, unless they are there."""

from fundusbench import pretrained
from fundusbench.files import checksum
from fundusbench.job import Job


def run(job: Job, weights: str) -> None:
    (job.output / "sha256.txt").write_text(checksum(pretrained.fetch(weights)) + "\n")
