"""Timing contenders side by side, each in a process of its own so that its peak memory is its own."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from statistics import median
from typing import NamedTuple

import torch

Work = Callable[[], object]
LEAST_SECONDS = 3

_work: Work  # in a contender's own process


class Timing(NamedTuple):
    seconds: float
    gibibytes: float

    def __str__(self) -> str:
        taken = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{1000 * self.seconds:.3g} ms"
        return f"{taken}, {self.gibibytes:.1f} GiB"


class Lap(NamedTuple):
    """One run of a contender's work, with its CPU time in seconds."""

    user: float
    kernel: float
    page_faults: int
    gibibytes: float

    @property
    def seconds(self) -> float:
        return self.user + self.kernel


def alternate(set_ups: Sequence[Callable[[], Work]], rounds: int) -> list[list[Lap]]:
    """Each contender's laps, on one thread. They take turns, so that a busy spell slows them all alike.

    Each runs its work once more at first, to warm up.
    """
    limit_threads(1)
    with ExitStack() as stack:
        spawn = get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn, _enter, (each,))) for each in set_ups]
        laps = [[pool.submit(_lap).result() for pool in pools] for _ in range(1 + rounds)]
    return [list(own) for own in zip(*laps[1:], strict=True)]


def _enter(set_up: Callable[[], Work]) -> None:
    global _work
    torch.set_flush_denormal(True)
    _work = set_up()


def _lap() -> Lap:
    before = getrusage(RUSAGE_SELF)
    _work()
    after = getrusage(RUSAGE_SELF)
    return Lap(
        user=after.ru_utime - before.ru_utime,
        kernel=after.ru_stime - before.ru_stime,
        page_faults=after.ru_minflt - before.ru_minflt,
        gibibytes=peak_memory() / 2**30,
    )


def limit_threads(threads: int) -> None:
    """Of the processes that start from now on."""
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")


def measure(set_up: Callable[[], Work], threads: int = 1, items: int = 1) -> Timing:
    """The median time for each of the `items` in the work that `set_up` returns, after one run to warm up."""
    limit_threads(threads)
    clock = time.process_time if threads == 1 else time.perf_counter  # CPU time is steadier on a busy machine
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, memory = pool.submit(_measure, set_up, clock).result()
    return Timing(seconds / items, memory)


def _measure(set_up: Callable[[], Work], clock: Callable[[], float]) -> Timing:
    torch.set_flush_denormal(True)
    work = set_up()
    rounds: list[float] = []
    while sum(rounds[1:]) < LEAST_SECONDS:
        started = clock()
        work()
        rounds.append(clock() - started)
    return Timing(median(rounds[1:]), peak_memory() / 2**30)


def peak_memory() -> int:
    """Linux's own count, since `getrusage` starts from the parent's peak."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def compare(work: str, ours: Timing, peer: str, theirs: Timing) -> None:
    row(work, ours, peer, theirs, f"{theirs.seconds / ours.seconds:.1f}×")


def ratios(theirs: list[Lap], ours: list[Lap], part: str) -> str:
    """The least and the greatest, each within one round."""
    found = [getattr(peer, part) / getattr(own, part) for peer, own in zip(theirs, ours, strict=True)]
    return f"{min(found):.2f} to {max(found):.2f}×"
