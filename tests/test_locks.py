"""Locks, on a file system without flock."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from fundusbench.planning.unlocking import SNAKEMAKE_LOCKS
from fundusbench.runtime import locks
from fundusbench.util.files import replacing_shared

HOLDER = """
import errno, fcntl, pathlib, socket, sys, time
def no_flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock = no_flock
if sys.argv[1] != "here":
    socket.gethostname = lambda: sys.argv[1]
from fundusbench.runtime import locks
locks.LEASE_SECONDS = float(sys.argv[2])
with locks.locked(pathlib.Path("folder")):
    print(flush=True)
    time.sleep(300)
"""
RUN = "from fundusbench.planning.unlocking import *; unlock_after_a_kill(); print(flush=True); input()"


@contextmanager
def started(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "folder"


def test_a_killed_jobs_lock_is_free_at_once_on_its_machine(folder):
    with started(HOLDER, "here", locks.LEASE_SECONDS):
        assert locks.is_locked(folder)
    assert not locks.is_locked(folder)


def test_another_machines_lock_lasts_as_long_as_its_job_runs(folder, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
    with started(HOLDER, "node17", 2) as holder:
        with pytest.raises(TimeoutError):
            locks.lease(folder).acquire(timeout=3)
        holder.send_signal(signal.SIGSTOP)  # to others, a suspended job looks dead
        began = time.monotonic()
        with locks.locked(folder):
            assert time.monotonic() - began > 1
            holder.send_signal(signal.SIGCONT)
            assert holder.wait(30) == 1
            assert locks.is_locked(folder)


def test_snakemakes_lock_is_cleared_only_once_its_run_is_dead(folder):
    with started(RUN):
        SNAKEMAKE_LOCKS.mkdir()
        with started(RUN) as second:
            second.communicate(b"\n")
        assert SNAKEMAKE_LOCKS.exists()
    with started(RUN):
        assert not SNAKEMAKE_LOCKS.exists()


def test_two_writers_of_a_shared_file_leave_one_whole_version(tmp_path):
    path = tmp_path / "checksums.json"
    with replacing_shared(path) as slow:
        slow.write_text("slow")
        with replacing_shared(path) as quick:
            quick.write_text("quick")
        assert path.read_text() == "quick"
    assert path.read_text() == "slow" and list(tmp_path.iterdir()) == [path]
