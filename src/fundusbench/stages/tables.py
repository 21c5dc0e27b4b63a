"""Write the tables."""

from fundusbench.report.tables import Tables
from fundusbench.runtime.job import Job
from fundusbench.stages.requests import Publish


def run(job: Job, request: Publish) -> None:
    Tables(job.results, request.layout).write(job.output)
