"""Tiny runs under a real conda, and through a real one-node Slurm that has no network."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, checkout, edit, follow

pytestmark = pytest.mark.cluster
SNAKEMAKE = [str(Path(sys.executable).with_name("snakemake")), "--cores", "all", "--use-conda"]
ENVIRONMENTS = Path(
    os.environ.get("SNAKEMAKE_CONDA_PREFIX", REPOSITORY / ".snakemake/conda")
)  # kept between runs
SETTINGS = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000 Gres=gpu:standin:1
PartitionName=small Nodes=ALL Default=YES
PartitionName=general Nodes=ALL
PartitionName=accelerated Nodes=ALL
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return result


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("SNAKEMAKE_CONDA_PREFIX", str(ENVIRONMENTS))
    monkeypatch.chdir(checkout(tmp_path / "project"))
    return Path.cwd()


@pytest.fixture
def on_cluster(tmp_path):
    """The words that run a command on the login node: in a network namespace with only a loopback."""
    folder = Path(tempfile.mkdtemp(prefix="slurm"))  # munge wants a short path that all can enter
    folder.chmod(0o755)
    (folder / "slurm.conf").write_text(
        SETTINGS.format(host=socket.gethostname().split(".")[0], folder=folder)
    )
    (folder / "gres.conf").write_text("Name=gpu Type=standin File=/dev/null\n")
    # The executor clears Slurm's variables before it calls srun.
    (folder / "srun").write_text(
        f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
    )
    (folder / "srun").chmod(0o755)
    subprocess.run(["mungekey", "--create", "--keyfile", folder / "munge.key"], check=True)

    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        log = stack.enter_context((tmp_path / "daemons.log").open("w"))

        def start(*command):
            process = subprocess.Popen(command, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        network = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && touch $0/up && exec sleep 3600"
        holder = start("unshare", "--net", "sh", "-c", network, folder)
        wait_for((folder / "up").exists, 10)
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]
        inside += [f"PATH={folder}:{os.environ['PATH']}", "SNAKEMAKE_PROFILE=workflow/profiles/slurm"]
        munge = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start(*inside, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge)
        wait_for((folder / "munge.socket").exists, 10)
        start(*inside, "slurmctld", "-D")
        start(*inside, "slurmd", "-D")
        wait_for(
            lambda: "idle" in subprocess.run([*inside, "sinfo"], capture_output=True, text=True).stdout, 60
        )
        yield inside
        subprocess.run([*inside, "scancel", "--user=root"])


def test_conda(project):
    follow(project, "A method as a command", methods=["tpot", "identity", "gain"])
    with (project / "gain/gain.py").open("a") as script:
        script.write("assert sys.version_info[:2] == (3, 10)\n")
    subprocess.run(SNAKEMAKE, check=True)
    assert set(pd.read_csv("results/demo/tables/table1.csv")["method"]) == {"tpot", "identity", "gain"}
    record = json.loads(Path("results/demo/runs/tpot.seed0/model/provenance.json").read_text())
    cuda = subprocess.check_output(
        [ENVIRONMENTS / record["environment"] / "bin/python", "-c", "import torch; print(torch.version.cuda)"]
    )
    assert cuda.strip() != b"None"


def test_slurm_with_a_training_job_cancelled_midway(project, on_cluster):
    slurm = {"account": "lab", "partition": "general", "gpu_partition": "accelerated", "gpu_type": "standin"}
    follow(project, device="cpu", training={"samples": 600}, slurm=slurm)
    # However fast the machine, the second phase must outlast the 10 seconds to its first checkpoint.
    line = "        with torch.no_grad():\n"
    edit(project / "methods/tpot.py", line, f"        __import__('time').sleep(0.2)\n{line}")
    subprocess.run([*SNAKEMAKE, "setup"], check=True)

    def jobs(*options):
        listing = subprocess.check_output(
            [*on_cluster, "squeue", "-h", "-o", "%i %P %a %k %b", *options], text=True
        )
        return [line.split() for line in listing.splitlines()]

    def logs():
        return "".join(path.read_text() for path in project.glob(".snakemake/slurm_logs/rule_train/**/*.log"))

    quickly = [
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "2",
        "--slurm-keep-successful-logs",
    ]
    with subprocess.Popen([*on_cluster, *SNAKEMAKE, *quickly]) as run:
        try:
            wait_for(
                lambda: (
                    run.poll() is not None
                    or any(project.glob("results/demo/checkpoints/runs/*/model/*/checkpoint.safetensors"))
                )
            )
            ((job, partition, account, *_),) = (each for each in jobs() if "rule_train" in each[3])
            subprocess.run([*on_cluster, "scancel", job], check=True)
            assert run.wait(900) == 0
        finally:
            run.send_signal(signal.SIGINT)
    assert (partition, account) == ("general", "lab")
    resumed = int(re.search(r"resuming at step (\d+) of 300", logs())[1])
    assert 150 < resumed < 300
    assert set(pd.read_csv("results/demo/tables/table1.csv")["method"]) == {"tpot", "identity"}

    # By default a training job asks Slurm for a GPU, and fails on finding that this one is a stand-in.
    follow(project, methods=["ott"], slurm=slurm)
    assert subprocess.run([*on_cluster, *SNAKEMAKE, "models", *quickly, "--retries", "0"]).returncode
    assert "asked for a GPU" in logs()
    assert jobs("--states=FAILED")[-1][1] == "accelerated"
