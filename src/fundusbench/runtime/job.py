"""A job: as it is planned, and as its stage sees it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from fundusbench.runtime.checksums import Stamp, stamp
from fundusbench.runtime.recipes import Identity, Wanted
from fundusbench.settings import Compile
from fundusbench.util.files import fingerprint

PLAN_VARIABLE = "FUNDUSBENCH_PLAN"  # holds the path of the saved plan


class PlannedJob(BaseModel):
    """A call of `fundusbench.stages.<stage>.run`, which fills the folder `name` under the results."""

    name: str
    stage: str
    request: dict[str, JsonValue]  # one of the records in `stages/requests.py`
    inputs: dict[str, list[str]]  # the names of earlier jobs, under those of the rule's inputs
    roots: tuple[str, ...]  # the definitions from which all of its code is reached
    code: str
    libraries: dict[str, str]  # the versions of those that this code uses
    watched: str = ""  # a digest of whatever else planning knows it to read
    model: Wanted | None = None
    files: list[str] = Field(default_factory=list)  # under the results, if its rule names these and no folder

    @cached_property
    def digest(self) -> str:
        """Changes with anything but its inputs that could change the result."""
        return fingerprint(self.code, self.request, self.libraries, self.watched)

    @property
    def earlier(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]


class SavedPlan(BaseModel):
    """What a job reads, so that it need not plan again."""

    results: Path
    jobs: dict[str, PlannedJob]
    forced: bool = False  # compute anew even what is known to come out the same
    compile: Compile = "none"

    def job_of(self, output: Path) -> PlannedJob:
        return self.jobs[str(output.relative_to(self.results))]

    def branches(self, first_phase: str) -> list[Wanted]:
        starting = (job for job in self.jobs.values() if first_phase in job.inputs.get("first_phase", []))
        return [job.model for job in starting if job.model]


@dataclass(frozen=True)
class Job:
    """What a stage is given, besides its request."""

    name: str
    output: Path  # an empty folder, which is put in place once the stage has filled it
    inputs: dict[str, Path]  # the folders of earlier jobs
    state: Path  # outlives a failure; another folder whenever code, settings or data differ
    device: str = "cpu"
    threads: int = 1
    results: Path = Path()
    code: str = ""  # its digest
    compile: Compile = "none"

    # For the provenance.
    notes: dict[str, object] = field(default_factory=dict)
    identities: dict[str, Identity] = field(default_factory=dict)
    watched: dict[str, Stamp] = field(default_factory=dict)

    def watch(self, path: Path) -> str:
        """The checksum of a file that is no job's result. The job reruns if its bytes change."""
        if str(path) not in self.watched:
            self.watched[str(path)] = stamp(path)
        return self.watched[str(path)].sha256
