"""The Slurm executor, one poll at a time, against stand-ins for Slurm's commands."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import snakemake_executor_plugin_slurm as plugin
from helpers import forget_plugins
from paced import paced_project
from snakemake.iocontainers import ResourceList, Wildcards
from snakemake_interface_common.exceptions import WorkflowError

from fundusbench.planning import executor, slurm
from fundusbench.planning.session import Session
from fundusbench.runtime.models import Checkpoint
from fundusbench.runtime.progress import last_error
from fundusbench.training.progress import SavedProgress

STAND_INS = {
    "squeue": "[ -e outage ] && cat outage >&2 && exit 1; cat queue",
    "sbatch": '[ -e refusal ] && cat refusal >&2 && exit 1; echo "$*" >> submitted; wc -l < submitted',
    "scancel": 'echo "$*" >> cancelled',
    "scontrol": "",
}
OUTAGE = "slurm_load_jobs error: Unable to contact slurm controller (connect failure)"
POLICY = "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, ...)"


class Site:
    def __init__(self):
        forget_plugins()
        self.plan = Session.start({}, use_conda=False).plan
        workflow = mock.MagicMock(workdir_init=Path.cwd(), executor_settings=plugin.ExecutorSettings())
        workflow.remote_execution_settings.configure_mock(
            jobscript=None, jobname="{jobid}", max_status_checks_per_second=1
        )
        workflow.executor_settings.keep_successful_logs = True
        with (
            mock.patch("threading.Thread"),
            mock.patch.object(executor.Executor, "plan", self.plan, create=True),
        ):
            self.executor = executor.Executor(workflow, mock.Mock())
        self.executor.plan, self.executor.format_job_exec = self.plan, lambda job: "true"
        self.finished, self.failed = workflow.scheduler.finish_callback, workflow.scheduler.error_callback

    def add(self, seed=0, **resources):
        job = mock.Mock(jobid=seed, priority=-2 - 10 * seed, threads=1, is_group=lambda: False)
        job.name, job.wildcards = "train", Wildcards(fromdict={"run": f"paced.seed{seed}", "phase": "model"})
        job.resources = ResourceList(fromdict={"runtime": 60, "mem_mb": 1000, **resources})
        job.log = [f"results/demo/logs/runs/paced.seed{seed}/model.log"]
        self.executor.run_jobs([job])
        return job

    def poll(self, *queue, times=1):
        Path("queue").write_text("".join(f"{line}\n" for line in queue))
        for _ in range(times):
            self.executor.poll()
        return SimpleNamespace(
            submitted=len(self.submitted), done=self.finished.call_count, failed=self.failed.call_count
        )

    @property
    def submitted(self):
        return Path("submitted").read_text().splitlines()

    def save(self, step):
        job = self.plan.jobs["runs/paced.seed0/model"]
        Checkpoint(
            folder := self.plan.results / "checkpoints" / job.name / "key", job.model.recipe
        ).save_recipe()
        SavedProgress(step=step, stop=100, seconds=1, seconds_left=1).save(folder)


def counts(submitted, done=0, failed=0):
    return SimpleNamespace(submitted=submitted, done=done, failed=failed)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(paced_project(tmp_path, seeds=[0, 1, 2]))
    for name, script in STAND_INS.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    Path("queue").touch()
    Path("submitted").touch()
    monkeypatch.setattr(plugin, "set_gres_string", slurm.gpu_options)
    with mock.patch.dict(os.environ, PATH=f"{tmp_path}:{os.environ['PATH']}"):
        yield Site()


@pytest.mark.parametrize("ending", [["1|PREEMPTED|None|"], ["1|TIMEOUT|None|"], ["1|NODE_FAIL|None|"], []])
def test_only_an_attempt_without_progress_is_a_failure(site, ending):
    site.save(10)
    site.add()
    assert site.poll() == site.poll("1|RUNNING|None|", times=5) == counts(1)
    site.save(20)
    assert site.poll(*ending, times=1 if ending else 3) == counts(2)
    assert last_error(site.plan.results, "runs/paced.seed0/model") == ""
    assert site.poll(*(f"2{line[1:]}" for line in ending), times=3) == counts(2, failed=1)
    assert last_error(site.plan.results, "runs/paced.seed0/model").startswith("Slurm's job 2 ")


def test_a_job_that_finished_and_was_forgotten_is_done(site):
    job = site.add()
    site.poll()
    assert site.poll() == counts(1)  # its mark may be late
    assert os.system(site.executor.get_job_exec_suffix(job)) == 0
    assert site.poll() == counts(1, done=1)


def test_an_outage_loses_no_job_and_fails_none(site):
    site.add()
    site.poll()
    Path("outage").write_text(OUTAGE)
    site.add(1)
    assert site.poll(times=10) == counts(1)
    Path("outage").unlink()
    assert site.poll("1|COMPLETED|None|") == counts(2, done=1)


@pytest.mark.parametrize(
    ("refusal", "others", "waits"),
    [
        (f"QOSMaxSubmitJobPerUserLimit\n{POLICY}", ["9|RUNNING|None|"], True),
        (f"AssocGrpSubmitJobsLimit\n{POLICY}", [], True),
        (f"AssocMaxSubmitJobLimit\n{POLICY}", [], False),  # a cap of 0
        (f"QOSMaxWallDurationPerJobLimit\n{POLICY}", ["9|RUNNING|None|"], False),
        ("Batch job submission failed: Socket timed out on send/recv operation", [], True),
        ("Batch job submission failed: Invalid partition name specified", [], False),
    ],
)
def test_a_refusal_that_will_pass_only_delays(site, refusal, others, waits):
    Path("refusal").write_text(refusal)
    site.add()
    assert site.poll(*others, times=6) == counts(0, failed=not waits)
    Path("refusal").unlink()
    assert len(site.submitted) + site.poll(*others).submitted == waits
    assert waits or refusal.split()[0] in last_error(site.plan.results, "runs/paced.seed0/model")


def test_a_job_waits_for_its_twin_and_others_do_not(site):
    site.add(0), site.add(1)
    twin = "7|{}|None|rule_train_wildcards_paced.seed0_model"
    assert site.poll(twin.format("RUNNING")) == counts(1) and "seed1" in site.submitted[0]
    assert site.poll(twin.format("COMPLETED"), "1|PENDING|Priority|") == counts(2)
    assert f"--comment {twin.rpartition('|')[2]} " in site.submitted[1]


@pytest.mark.parametrize(
    ("reason", "hopeless"),
    [
        ("PartitionTimeLimit", True),
        ("QOSMaxWallDurationPerJobLimit", True),
        ("launch failed requeued held", True),
        ("QOSMaxJobsPerUserLimit", False),
        ("ReqNodeNotAvail, Reserved for maintenance", False),
        ("JobHeldUser", False),
    ],
)
def test_a_job_that_can_never_start_is_cancelled(site, reason, hopeless):
    site.add()
    site.poll()
    assert site.poll(f"1|PENDING|{reason}|") == counts(1, failed=hopeless)
    assert Path("cancelled").exists() == hopeless


def test_later_seeds_are_submitted_later_and_stand_behind(site):
    for seed in (2, 0, 1):
        site.add(seed)
    site.poll()
    nice = [[word for word in line.split() if word.startswith("--nice")] for line in site.submitted]
    assert nice == [[], ["--nice=1000"], ["--nice=2000"]]


@pytest.mark.parametrize(
    ("resources", "options"),
    [
        ({"gpu": 0}, []),
        ({"gpu": 1}, ["--gpus=1"]),
        ({"gpu": 1, "gpu_model": "h100-80"}, ["--gpus=h100-80:1"]),
        ({"gpu": 1, "gres": "gpu:a100-sxm4-3g.40gb:1"}, ["--gres=gpu:a100-sxm4-3g.40gb:1"]),
    ],
)
def test_how_a_gpu_is_asked_for(site, resources, options):
    site.add(**resources)
    site.poll()
    assert [word for word in site.submitted[0].split() if word.startswith("--g")] == options


def test_a_machine_without_a_cluster_is_refused(site):
    Path("outage").write_text("squeue: fatal: Could not establish a configuration source")
    with pytest.raises(WorkflowError, match="configuration source"):
        Site()
