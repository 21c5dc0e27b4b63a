"""Spares a run's CPU jobs their start-up, which for a small job is most of its time.

The server imports the libraries once, and forks for each job. The job gets the environment and streams of
its command (`handover.py`), and is killed if that dies. A job that is declined runs in the command itself.
"""

import atexit
import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from fundusbench.runtime import runner
from fundusbench.runtime.handover import SERVER_VARIABLE, SOCKET, STOP_SIGNALS, STREAMS
from fundusbench.runtime.job import PLAN_VARIABLE
from fundusbench.runtime.preloading import preload, reseed, source_stamps
from fundusbench.runtime.stage import cpu_environment

POLL_SECONDS = 1  # a dead job's sentinel stays silent as long as any process that it has forked lives
# Huge pages, and freed memory kept for the next tensor, spare the jobs a third of their time in the kernel.
ALLOCATOR = f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**28}"


def start(launch: Path, threads: int) -> None:
    """The commands that this process starts from now on find the server. It ends when this process does."""
    server = subprocess.Popen(
        [sys.executable, launch, "fork-server", str(threads)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={"GLIBC_TUNABLES": ALLOCATOR} | os.environ,
    )
    assert server.stdout
    os.environ[SERVER_VARIABLE] = server.stdout.readline().removesuffix("\n")
    atexit.register(server.communicate)


def serve(threads: int) -> None:
    os.environ.update(cpu_environment(threads))  # libraries read it as they are imported
    gc.disable()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # it outlasts its jobs, to say how they ended
    with tempfile.TemporaryDirectory(prefix="fundusbench-") as folder:  # which only this user can enter
        with chdir(folder):
            listener = socket.create_server(SOCKET, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        print(folder, flush=True)
        Server(listener, threads).run()
    os._exit(0)  # taking torch apart would keep the user waiting


@dataclass
class Server:
    listener: socket.socket
    threads: int
    sources: dict[str, int] = field(default_factory=source_stamps)
    jobs: dict[socket.socket, BaseProcess] = field(default_factory=dict)  # by the connection to the command

    def run(self) -> None:
        """Until Snakemake has gone, which closes the standard input, and the last job has ended."""
        callers: list[socket.socket | int] = [self.listener, sys.stdin.fileno()]
        while callers or self.jobs:
            ready = wait([*callers, *self.jobs, *(job.sentinel for job in self.jobs.values())], POLL_SECONDS)
            for command, job in list(self.jobs.items()):
                if command in ready:  # it has died, since it sends nothing after its request
                    job.kill()
                if command in ready or job.sentinel in ready or not job.is_alive():
                    job.join()
                    with suppress(OSError), command:
                        command.sendall(f"{job.exitcode}\n".encode())
                    self.jobs.pop(command).close()
            if self.listener in ready:
                self.answer(self.listener.accept()[0])
            elif sys.stdin.fileno() in ready:
                self.listener.close()
                callers = []

    def answer(self, command: socket.socket) -> None:
        streams: list[int] = []
        # Whatever goes wrong here, the command is left to run its job, and to put any error into words.
        with suppress(Exception):
            _, streams, *_ = socket.recv_fds(command, 1, len(STREAMS))
            with command.makefile() as request:
                words, environment = json.loads(request.readline())
            if self.prepare(runner.parse(words), Path(environment[PLAN_VARIABLE])):
                gc.freeze()
                job = multiprocessing.get_context("fork").Process(
                    target=self.run_job, args=(command, words, environment, streams)
                )
                job.start()
                self.jobs[command] = job
                command.sendall(f"{job.pid}\n".encode())
        for stream in streams:
            os.close(stream)
        if command not in self.jobs:
            command.close()

    def prepare(self, arguments: runner.Arguments, plan: Path) -> bool:
        """Whether a fork would do just what a new process would. After an edit, it would run the old code."""
        if arguments.gpu or arguments.threads != self.threads or source_stamps() != self.sources:
            return False
        preload(runner.saved_plan(plan).job_of(arguments.output))
        return True

    def run_job(
        self, command: socket.socket, words: list[str], environment: dict[str, str], streams: list[int]
    ) -> None:
        """In the fork."""
        for each in (self.listener, command, *self.jobs):
            each.close()
        for stream, number in zip(streams, STREAMS, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None  # a rule may have its own
        atexit._clear()  # the server's, one of which removes its socket
        reseed()
        gc.enable()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background run ignores it
            signal.signal(signal.SIGINT, interrupt_once)
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            runner.main(words)
        finally:
            atexit._run_exitfuncs()  # a plug-in's, which `multiprocessing` would skip


def interrupt_once(*_: object) -> None:
    """Ctrl-C arrives twice: from the terminal, and through the job's command."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt
