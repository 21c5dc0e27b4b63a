"""Talking to Slurm: its queue, its refusals, and the options that Snakemake's executor cannot write."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

SnakemakeJob = Any  # Snakemake's own type

ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED"),
    *("NODE_FAIL", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
}
# Slurm accepts such a job, and then keeps it waiting until someone changes the job or the cluster.
NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|Max\w*PerJob|QOSMin|BadConstraints|Invalid(Account|QOS)"
    r"|(Account|QOS)NotAllowed|requeued.held|JobHoldMaxRequeue"
)
OUTAGE = re.compile(
    r"Unable to contact|timed out|Zero Bytes|Connection (refused|reset)|temporarily|standby mode",
    re.IGNORECASE,
)
CAP = re.compile(r"(Max|Grp)SubmitJob\w*")  # such as QOSMaxSubmitJobPerUserLimit
PATIENCE_SECONDS = 120  # for an answer


@dataclass(frozen=True)
class Queued:
    id: str
    state: str
    reason: str
    comment: str  # names the rule and its wildcards

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def never_starts(self) -> bool:
        return self.state in ("PENDING", "REQUEUE_HOLD") and bool(NEVER_STARTS.search(self.reason))


def ask(*command: str, clusters: Collection[str] = ()) -> str | None:
    """None if the controller does not answer."""
    options = [f"--clusters={','.join(clusters)}"] if clusters else []
    try:
        done = subprocess.run([*command, *options], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def setup_fault() -> str:
    """Why Slurm cannot be used on this machine, if that is so. An outage is no fault of the machine's."""
    if not shutil.which("squeue"):
        return "its commands are not on the PATH"
    done = subprocess.run(["squeue", "--noheader", "--me"], capture_output=True, text=True)
    return " ".join(done.stderr.split()) if done.returncode and not OUTAGE.search(done.stderr) else ""


def queue(name: str, clusters: Collection[str] = ()) -> list[Queued] | None:
    """The jobs of this name, in hidden partitions too, and those that have just ended."""
    options = ["--all", "--states=all", "--noheader", "--format=%i|%T|%r|%k", f"--name={name}"]
    if (listing := ask("squeue", *options, clusters=clusters)) is None:
        return None
    return [Queued(*line.split("|", 3)) for line in listing.splitlines() if line.count("|") >= 3]


def will_pass(refusal: str) -> bool:
    """Whether waiting mends it. A user's cap that refuses the user's only job is a cap of 0."""
    if cap := CAP.search(refusal):
        is_shared = "Grp" in cap[0] or "Account" in cap[0]
        return is_shared or ask("squeue", "--all", "--noheader", "--me") != ""
    return bool(OUTAGE.search(refusal))


def gpu_options(job: SnakemakeJob) -> str:
    """The executor's own version refuses a hyphen, and cannot ask for a GPU by `--gres` alone."""
    count, model, gres = (job.resources.get(name) for name in ("gpu", "gpu_model", "gres"))
    options = [f"--gres={gres}"] if gres else []
    if count and not gres:
        options.append(f"--gpus={model}:{count}" if model else f"--gpus={count}")
    return f" {shlex.join(options)}"


def option(flag: str, value: object) -> str:
    """Without one, Slurm takes the site's default."""
    return f"{flag} {shlex.quote(str(value))}" if value else ""
