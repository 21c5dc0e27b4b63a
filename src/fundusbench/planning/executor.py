"""Snakemake's Slurm executor, made to last through days on a shared cluster.

The plug-in still writes and submits each job. This class decides when it does, and how a job has ended.
"""

import shlex
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from fundusbench.planning import slurm
from fundusbench.planning.resources import GPUS_VARIABLE, PRIORITY_PER_SEED
from fundusbench.planning.session import Snapshot
from fundusbench.planning.slurm import Queued, SnakemakeJob
from fundusbench.runtime.progress import RESUBMITTED, last_error, log_of, saved_progress
from fundusbench.util.files import fingerprint

NO_ANSWER = "Slurm's controller does not answer. The run goes on when it does."
POLLS_TO_VANISH = 3  # a shared file system may be late to show that a job has finished


@dataclass
class Attempt:
    info: SubmittedJobInfo
    steps_before: int
    polls_missing: int = 0


class Executor(plugin.Executor):
    plan: ClassVar[Snapshot]

    def __init__(self, workflow: Any, logger: Any) -> None:
        if fault := slurm.setup_fault():
            raise WorkflowError(f"Slurm cannot be used here: {fault}")
        self.waiting: list[SnakemakeJob] = []  # to be submitted
        self.attempts: dict[str, Attempt] = {}  # by Slurm's id
        self.delayed = self.cancelled = False
        self.notices: set[str] = set()
        super().__init__(workflow, logger)  # starts the thread that polls
        # Every run of a preset in this folder gives its jobs one name, and so sees those of a killed run.
        self.run_uuid = f"fundusbench-{fingerprint(str(self.plan.results.resolve()))[:8]}"
        logger.info(f"`squeue --name {self.run_uuid}` lists this run's jobs.")

    def run_jobs(self, jobs: list[SnakemakeJob]) -> None:
        for job in jobs:
            self.run_job_pre(job)
        self.waiting.extend(jobs)

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        if self.waiting or self.attempts:
            self.poll()
        for info in active_jobs:
            if info.external_jobid in self.attempts:
                yield info

    def poll(self) -> None:
        if (listed := slurm.queue(self.run_uuid, self._submitted_job_clusters)) is None:
            return self.notice(NO_ANSWER)
        self.notices.discard(NO_ANSWER)
        before = len(self.attempts)
        by_id = {each.id: each for each in listed}
        for number, attempt in list(self.attempts.items()):
            if ending := self.ending(attempt, by_id.get(number)):
                self.conclude(self.attempts.pop(number), ending)
        for each in listed:
            if each.never_starts:
                slurm.ask("scancel", each.id, clusters=self._submitted_job_clusters)
        # Under a cap, the place that a job has freed is kept for one poll, for the jobs that follow from it.
        if not (self.delayed and len(self.attempts) < before):
            self.submit_waiting({each.comment: each.id for each in listed if not each.has_ended})

    def submit_waiting(self, queued: dict[str, str]) -> None:
        self.delayed = False
        for job in sorted(self.waiting, key=lambda job: -job.priority):
            if twin := queued.get(comment(job)):  # both would delete and write the same output
                self.notice(f"Slurm's job {twin} is still at {self.name_of(job)}; waiting for it to end.")
            elif not (self.delayed or self.cancelled):
                self.waiting.remove(job)
                self.finished_marker(job).unlink(missing_ok=True)
                self.steps_at_submission = self.steps_saved(job)
                self.run_job(job)

    def _report_job_submission_threadsafe(self, job_info: SubmittedJobInfo) -> None:
        self.attempts[str(job_info.external_jobid)] = Attempt(job_info, self.steps_at_submission)
        self.report_job_submission(job_info)
        if self.cancelled:  # while sbatch was at work
            super().cancel_jobs([job_info])

    def _report_job_error_threadsafe(self, job_info: SubmittedJobInfo, msg: str) -> None:
        refusal = " ".join(msg.partition("sbatch call:")[0].split())
        if slurm.will_pass(refusal):
            self.notice(f"Some jobs are submitted later. {refusal}")
            self.waiting.append(job_info.job)
            self.delayed = True
        else:
            self.add_error(job_info.job, refusal)
            self.report_job_error(job_info, msg=msg)

    def ending(self, attempt: Attempt, queued: Queued | None) -> str:
        """COMPLETED, or what went wrong, or nothing yet."""
        if (queued and queued.state == "COMPLETED") or self.finished_marker(attempt.info.job).exists():
            return "COMPLETED"
        if queued and queued.never_starts:
            return f"cannot start ({queued.reason}): check `slurm.max_hours` and the other keys of `slurm`"
        if queued and not queued.has_ended:
            attempt.polls_missing = 0
            return ""
        if queued:
            return f"ended as {queued.state}"
        attempt.polls_missing += 1
        return "left the queue unfinished" if attempt.polls_missing >= POLLS_TO_VANISH else ""

    def conclude(self, attempt: Attempt, ending: str) -> None:
        info, job = attempt.info, attempt.info.job
        text = f"Slurm's job {info.external_jobid} {ending}."
        if ending == "COMPLETED":
            self.report_job_success(info)
        elif self.steps_saved(job) > attempt.steps_before:  # Snakemake is not told, so this uses up no retry
            self.logger.info(f"{self.name_of(job)}: {text} {RESUBMITTED}")
            self.add_to_log(job, f"{text} {RESUBMITTED}")
            self.waiting.append(job)
        else:
            if not (ending.endswith("FAILED") and last_error(self.plan.results, self.name_of(job))):
                self.add_error(job, text)  # the job itself could not say why
            self.report_job_error(info, msg=f"{text} ", aux_logs=[str((info.aux or {})["slurm_logfile"])])

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        self.cancelled = True
        super().cancel_jobs([attempt.info for attempt in list(self.attempts.values())])  # even during a poll

    def get_job_exec_prefix(self, job: SnakemakeJob) -> str:
        return f"export {GPUS_VARIABLE}={job.resources.get('gpu') or 0}"

    def get_job_exec_suffix(self, job: SnakemakeJob) -> str:
        return f"touch {shlex.quote(str(self.finished_marker(job)))}"

    def get_account_arg(self, job: SnakemakeJob) -> Iterator[str]:
        yield slurm.option("--account", job.resources.get("slurm_account"))

    def get_partition_arg(self, job: SnakemakeJob) -> str:
        """With `--nice`, or Slurm would start later seeds before the first seed's scoring."""
        later = -job.priority // PRIORITY_PER_SEED
        nice = f" --nice={later * self.plan.config.slurm.nice}" if later > 0 else ""
        return slurm.option("--partition", job.resources.get("slurm_partition")) + nice

    def finished_marker(self, job: SnakemakeJob) -> Path:
        """Slurm forgets a job minutes after its end, and may keep no accounts."""
        return Path(self.tmpdir, f"{job.jobid}.finished")

    def name_of(self, job: SnakemakeJob) -> str:
        return str(Path(job.log[0]).relative_to(self.plan.results / "logs")).removesuffix(".log")

    def steps_saved(self, job: SnakemakeJob) -> int:
        planned = self.plan.jobs[self.name_of(job)]
        return sum(each.step for each in saved_progress(self.plan.results, planned.name, planned.model))

    def add_error(self, job: SnakemakeJob, text: str) -> None:
        self.add_to_log(job, f"Error in {self.plan.results / self.name_of(job)}: {text}")

    def add_to_log(self, job: SnakemakeJob, text: str) -> None:
        (log := log_of(self.plan.results, self.name_of(job))).parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.add(text)
            self.logger.warning(text)


def comment(job: SnakemakeJob) -> str:
    """As the plug-in writes it."""
    wildcards = plugin.get_job_wildcards(job)
    return f"rule_{job.name}_wildcards_{wildcards}" if wildcards else f"rule_{job.name}"


def install(plan: Snapshot) -> None:
    """From now on, this is what `--executor slurm` means."""
    Executor.plan = plan
    plugin.set_gres_string = slurm.gpu_options
    ExecutorPluginRegistry().get_plugin("slurm").executor = Executor
