"""Put pretrained weights in the cache, unless they are there."""

from fundusbench.nn import pretrained
from fundusbench.runtime.job import Job
from fundusbench.runtime.recipes import Identity
from fundusbench.stages.requests import Fetch


def run(job: Job, request: Fetch) -> None:
    checksum = job.watch(pretrained.fetch(request.weights))
    (job.output / "sha256.txt").write_text(checksum + "\n")
    job.identities["weights"] = Identity(content=checksum)
