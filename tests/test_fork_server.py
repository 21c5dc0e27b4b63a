"""A job that is forked behaves as one that starts by itself."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
from helpers import REPOSITORY, edit, forget_plugins, run_here
from paced import paced_project, tell

from fundusbench.planning.session import Session
from fundusbench.runtime.handover import SERVER_VARIABLE, SOCKET, hand_over
from fundusbench.runtime.provenance import provenance

LAUNCH = [sys.executable, REPOSITORY / "workflow/launch.py"]
DATA, RUNS = "data/eyeq/training/32px", Path("results/demo/runs")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = paced_project(tmp_path_factory.mktemp("forked"), seeds=list(range(8)))
    with contextlib.chdir(folder), mock.patch.dict(os.environ):
        run_here(DATA)
        forget_plugins()
        Session.start({}, use_conda=False)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*LAUNCH, "fork-server", "1"], **pipes) as process:
            os.environ[SERVER_VARIABLE] = process.stdout.readline().strip()
            yield psutil.Process(process.pid)
        assert process.returncode == 0 and not Path(os.environ[SERVER_VARIABLE]).exists()


def train(seed, *options, **environment):
    command = [*LAUNCH, "train", RUNS / f"paced.seed{seed}/model", "--data", f"results/demo/{DATA}", *options]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def training(server, seed):
    """A command, and the fork that is in the middle of its job."""
    tell("hold", seed)
    command = train(seed)
    while not Path(f"results/demo/tensorboard/paced.seed{seed}").exists():
        assert command.poll() is None, command.stderr.read()
        time.sleep(0.05)
    (job,) = server.children()
    return command, job


@pytest.mark.parametrize(("seed", "stop"), [(0, signal.SIGTERM), (1, signal.SIGINT)])
def test_a_stop_signal_makes_the_job_save_and_end(server, seed, stop):
    command, job = training(server, seed)
    command.send_signal(stop)
    assert "the same command resumes there" in command.communicate()[1]
    assert command.returncode == 1 and not job.is_running()


def test_the_job_dies_with_its_command(server):
    command, job = training(server, 2)
    command.kill()
    command.communicate()  # which lasts as long as the job has the pipe
    job.wait(60)
    assert not (RUNS / "paced.seed2/model").exists()


def test_the_command_says_what_killed_the_job(server):
    command, job = training(server, 3)
    job.kill()
    assert "ended by SIGKILL" in command.communicate()[1] and command.returncode == 1


def test_a_killed_job_is_reported_though_its_worker_lives_on(server):
    tell("worker", 7)
    command, job = training(server, 7)
    (worker,) = job.children()
    try:
        job.kill()
        assert command.wait(60) == 1
    finally:
        worker.kill()
    assert "ended by SIGKILL" in command.communicate()[1]


def test_a_command_tells_nothing_to_a_socket_of_another_user(tmp_path, monkeypatch):
    """Anyone can take the name of a temporary folder once it has been removed."""
    monkeypatch.setenv(SERVER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    monkeypatch.setattr(socket, "send_fds", mock.Mock(side_effect=AssertionError))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(SOCKET, family=socket.AF_UNIX) as listener:
        hand_over()
        assert not select.select([listener], [], [], 0)[0]


def test_a_fork_trains_the_weights_of_a_job_that_is_not_forked(server):
    command, _ = training(server, 4)
    Path("hold/4").unlink()
    assert command.communicate()[1] == "" and command.returncode == 0
    forked = provenance(RUNS / "paced.seed4/model").weights
    with contextlib.chdir(paced_project(Path("apart"), seeds=[4])):
        run_here("runs/paced.seed4/model")
        assert provenance(RUNS / "paced.seed4/model").weights == forked


@pytest.mark.parametrize(
    ("options", "declined"), [([], False), (["--gpus", "1"], True), (["--threads", "2"], True)]
)
def test_a_job_with_a_gpu_or_other_threads_runs_in_its_command(server, options, declined):
    """The job fails at once, for a wrong input. Only a command that runs it imports the runner."""
    command = train(6, "--data", "results/demo/tables", *options, PYTHONPROFILEIMPORTTIME="1")
    printed = command.communicate()[1]
    assert "was made from other code" in printed
    assert ("fundusbench.runtime.runner" in printed) == declined


def test_an_edit_during_the_run_is_noticed(server):
    edit(Path("methods/paced.py"), "0.1 *", "0.2 *")
    assert "the code has changed since this run was planned" in train(5).communicate()[1]
