"""Running trials in a process that can be ended, so that none can stop the rest or overrun the time."""

import multiprocessing
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

LEAST_SECONDS = 2  # worth starting a trial with


@dataclass(frozen=True)
class Missing:
    """In place of a trial's result."""

    reason: str
    failed: bool  # or else it only ran out of time


class Worker:
    """One process serves trial after trial. It is replaced after any error, since a CUDA error spoils it."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline  # by `time.monotonic`
        self.pool: ProcessPoolExecutor | None = None

    def run[Result](self, trial: Callable[[], Result], most_seconds: float) -> Result | Missing:
        seconds = min(most_seconds, self.deadline - time.monotonic())
        if seconds < LEAST_SECONDS:
            return Missing("no time was left", failed=False)
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(trial).result(seconds)
        except TimeoutError:
            missing = Missing(f"stopped after {seconds:.0f} s", failed=False)
        except Exception as error:
            traceback.print_exception(error)
            missing = Missing(
                f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}", failed=True
            )
        self.close()
        return missing

    def close(self) -> None:
        if self.pool:
            for process in self.pool._processes.values():  # `kill_workers` needs Python 3.14
                process.kill()
            self.pool.shutdown()
        self.pool = None
