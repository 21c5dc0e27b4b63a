"""Tiny runs through a real one-node Slurm that has no network, and under a real conda."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, checkout, follow, forget_plugins, run_here
from one_node_slurm import Cluster, wait_for
from paced import paced_project, tell

pytestmark = pytest.mark.cluster
FUNDUSBENCH = [sys.executable, "-m", "fundusbench"]
QUICKLY = ["--slurm", "--seconds-between-status-checks", "1", "--slurm-keep-successful-logs"]
TABLE = "results/demo/tables/table1.csv"
LONG = {"samples": 2000}  # 1,000 steps: seconds, or a quarter of an hour while the run is held
ENVIRONMENTS = Path(
    os.environ.get("SNAKEMAKE_CONDA_PREFIX", REPOSITORY / ".snakemake/conda")
)  # they are kept


def heed_ctrl_c():
    """A shell's background jobs inherit the order to ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Run:
    """`fundusbench run --slurm`, in the background."""

    def __init__(self, cluster, folder, *options):
        self.folder, self.log = folder, folder / "run.log"
        with self.log.open("w") as log:
            command = [*cluster.login, *FUNDUSBENCH, "run", *options, *QUICKLY]
            self.process = subprocess.Popen(
                command, cwd=folder, stdout=log, stderr=log, preexec_fn=heed_ctrl_c
            )
        cluster.callback(self.process.wait)
        cluster.callback(self.process.kill)

    def until(self, condition):
        wait_for(lambda: self.process.poll() is not None or condition(), 600)
        assert condition(), self.log.read_text() + self.job_logs()

    def says(self, text):
        self.until(lambda: text in self.log.read_text())

    def ends(self, status=0):
        self.until(lambda: self.process.poll() == status)

    def job_logs(self):
        return "".join(
            path.read_text() for path in sorted(self.folder.glob(".snakemake/slurm_logs/**/*.log"))
        )

    def step(self):
        saved = self.folder.glob("results/demo/checkpoints/runs/*/model/*/progress.json")
        return sum(json.loads(path.read_text())["step"] for path in saved)

    def trains_on(self):
        """Wait for a new checkpoint, and give the id of the job that wrote it."""
        before = self.step()
        self.until(lambda: self.step() > before)
        return re.findall(r"SLURM jobid (\d+)", self.log.read_text())[-1]


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with contextlib.chdir(folder := paced_project(tmp_path_factory.mktemp("undisturbed"), training=LONG)):
        run_here()
    forget_plugins()
    return folder


def untrained_copy(undisturbed, folder, **changes):
    """It has the prepared data, and its training is held."""
    for name in ("data", "checkpoints/data"):
        shutil.copytree(undisturbed / "results/demo" / name, folder / "results/demo" / name)
    with contextlib.chdir(paced_project(folder, training=LONG, **changes)):
        tell("hold", 0)
    return folder


def tables(folder):
    return {path.name: path.read_text() for path in (folder / TABLE).parent.glob("table1.*")}


@pytest.fixture(scope="module")
def short_of_time(cluster, undisturbed, tmp_path_factory):
    """Slurm's shortest limit is a minute, so this run goes on beside the other tests."""
    folder = untrained_copy(undisturbed, tmp_path_factory.mktemp("short"), slurm={"max_hours": 1 / 60})
    return Run(cluster, folder, TABLE)


def test_preemption_outage_vanished_job_and_killed_snakemake(cluster, undisturbed, short_of_time, tmp_path):
    folder = untrained_copy(undisturbed, tmp_path, slurm={"partition": "general", "max_hours": 4})
    # Without retries, any disturbance that counted as a failure would end the run.
    options = [TABLE, "--retries", "0", "--set-resources", "train:mem_mb=60000"]
    run = Run(cluster, folder, *options)

    job, step = run.trains_on(), run.step()
    cluster.run("sbatch", "--partition=urgent", "--mem=50000", "--output=/dev/null", "--wrap=true")
    run.says(f"job {job} ended as PREEMPTED. It has saved its progress")
    assert run.step() > step  # it saved on being told to stop

    job = run.trains_on()
    cluster.stop_controller()
    run.says("controller does not answer")
    cluster.start_controller()
    wait_for(lambda: job in cluster.jobs("%i"))

    run.process.send_signal(signal.SIGSTOP)  # Slurm forgets the job between two polls
    cluster.run("scancel", job)
    wait_for(lambda: job not in cluster.jobs("%i", "--states=all"))
    run.process.send_signal(signal.SIGCONT)
    run.says(f"job {job} left the queue unfinished. It has saved its progress")

    job = run.trains_on()
    run.process.kill()
    run.process.wait()
    run = Run(cluster, folder, *options)
    run.says(f"job {job} is still at runs/paced.seed0/model")
    assert cluster.jobs("%i", "--partition=general") == [job]

    (folder / "hold/0").unlink()
    run.ends()
    assert len(re.findall(r"resuming at step [1-9]", run.job_logs())) == 2
    assert tables(folder) == tables(undisturbed) != {}


def test_a_time_limit_shorter_than_the_training(undisturbed, short_of_time):
    run = short_of_time
    run.says("ended as TIMEOUT. It has saved its progress")
    (run.folder / "hold/0").unlink()
    run.ends()
    assert "resuming at step" in run.job_logs()
    assert tables(run.folder) == tables(undisturbed)


def test_check_finds_what_slurm_would_refuse_and_a_run_does_not_wait_for_it(cluster, undisturbed, tmp_path):
    def check(**slurm):
        paced_project(tmp_path, device="cuda", slurm=slurm)
        return cluster.run("env", f"--chdir={tmp_path}", *FUNDUSBENCH, "check")

    found = check(partition="general", gpu_partition="accelerated", gpu_type="h100-80")
    assert re.findall(r"FIX +(.*?):", found) == ["Slurm refuses train"] and "slurm.max_hours" in found
    assert "ok    Slurm accepts train with a GPU" in found
    found = check(partition="general", max_hours=4, gpu_type="v100")
    assert "Slurm refuses train with a GPU" in found and "ok    Slurm accepts train\n" in found

    folder = untrained_copy(undisturbed, tmp_path, slurm={"partition": "general"})
    run = Run(cluster, folder, "models", "--retries", "0")
    run.ends(1)
    run.says("cannot start (PartitionTimeLimit): check `slurm.max_hours`")
    wait_for(lambda: not cluster.jobs("%i", "--partition=general"))


@pytest.mark.parametrize("request_by", [{"gpu_type": "h100-80"}, {"gres": "gpu:h100-80:1"}])
def test_a_training_gets_a_gpu_and_fails_on_finding_a_stand_in(cluster, undisturbed, tmp_path, request_by):
    slurm = {"account": "lab", "gpu_partition": "accelerated", "constraint": "fast", **request_by}
    run = Run(
        cluster, untrained_copy(undisturbed, tmp_path, device="auto", slurm=slurm), "models", "--retries=0"
    )
    run.says("SLURM jobid")
    job = cluster.run("scontrol", "show", "job", re.findall(r"SLURM jobid (\d+)", run.log.read_text())[0])
    assert all(
        text in job for text in ("Account=lab", "Partition=accelerated", "Features=fast", "gpu:h100-80:1")
    )
    run.ends(1)
    assert "asked for a GPU" in (tmp_path / "results/demo/logs/runs/paced.seed0/model.log").read_text()


def test_ctrl_c_cancels_the_jobs(cluster, undisturbed, tmp_path):
    run = Run(cluster, untrained_copy(undisturbed, tmp_path, slurm={"partition": "accelerated"}), "models")
    run.says("SLURM jobid")
    run.process.send_signal(signal.SIGINT)
    run.ends(1)
    wait_for(lambda: not cluster.jobs("%i", "--partition=accelerated"), 120)


def test_a_stored_model_is_copied_without_a_gpu(cluster, undisturbed, tmp_path):
    folder = untrained_copy(
        undisturbed, tmp_path, device="cuda", slurm={"partition": "general", "max_hours": 4}
    )
    shutil.copytree(undisturbed / "results/models", folder / "results/models")
    run = Run(cluster, folder, "models", "--retries=0")
    run.ends()
    assert "not trained again" in run.job_logs()


def test_conda_on_nodes_without_a_network(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SNAKEMAKE_CONDA_PREFIX", str(ENVIRONMENTS))
    monkeypatch.chdir(folder := paced_project(checkout(tmp_path)))
    (folder / "environment.yml").rename(folder / "mine.yml")
    changes = {"methods": ["paced", "gain"], "metrics": ["psnr"], "device": "cpu", "environment": "mine.yml"}
    follow(folder, "A method as a command", slurm={"partition": "accelerated"}, **changes)
    with (folder / "gain/gain.py").open("a") as script:
        script.write("assert sys.version_info[:2] == (3, 10)\n")
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "all", "--use-conda"]
    subprocess.run([*snakemake, "setup"], check=True)
    quickly = ["--profile", "workflow/profiles/slurm", *QUICKLY[1:], "--retries=0"]
    subprocess.run([*cluster.login, *snakemake, *quickly], check=True, timeout=1800)

    assert (
        set(pd.read_csv(TABLE)["method"]) == {"paced", "gain"} and Path("results/demo/report.html").exists()
    )
    record = json.loads(Path("results/demo/runs/paced.seed0/model/provenance.json").read_text())
    python = ENVIRONMENTS / record["environment"] / "bin/python"
    assert (
        subprocess.check_output([python, "-c", "import torch; print(torch.version.cuda)"]).strip() != b"None"
    )
