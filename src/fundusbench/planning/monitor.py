"""Showing a run's progress: redrawn in a terminal, and elsewhere as a line now and then."""

import threading
import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from fundusbench.planning.review import Review
from fundusbench.planning.schedule import Kind, Outlook, Schedule
from fundusbench.runtime.job import PlannedJob
from fundusbench.runtime.progress import last_lines, log_of, saved_progress

MOST_SHOWN = 8  # of the running jobs, and of the failed ones at the end
LOG_LINES = 30  # of a job that has failed, or that has something to say
SLOW_SECONDS = 10  # after which a job's own word on its progress is looked for
# Outside a terminal, lines are a tenth of the time so far apart, within these seconds.
SHORTEST_WAIT, LONGEST_WAIT = 30, 600


class Monitor:
    def __init__(self, review: Review, names: list[str]) -> None:
        self.jobs, self.results = review.plan.jobs, review.results
        self.schedule = Schedule({name: kind_of(self.jobs[name], review) for name in names}, time.monotonic())
        self.ends: dict[str, tuple[int, float]] = {}  # each training's saved step, and the end it foretold
        self.lock, self.closed = threading.Lock(), threading.Event()
        self.interrupted = False  # by Ctrl-C, after which a job that ends early has not failed
        self.console = Console(stderr=True)
        self.live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        self.say(f"Running {len(names):,} jobs. Each one's output goes to {self.results / 'logs'}.")
        redraws = self.console.is_interactive
        self.thread = threading.Thread(target=self.redraw if redraws else self.report, daemon=True)
        self.thread.start()

    def start(self, name: str) -> None:
        with self.lock:
            self.schedule.start(name, time.monotonic())

    def finish(self, name: str) -> None:
        with self.lock:
            self.schedule.finish(name, time.monotonic())
        job = self.jobs[name]
        if job.stage in ("prepare", "register") and "drawn" not in job.inputs:  # what they left out, and why
            self.say("\n".join(last_lines(self.results, name, LOG_LINES)))

    def fail(self, name: str) -> None:
        with self.lock:
            self.schedule.fail(name)
        if self.interrupted:
            return self.say("".join(last_lines(self.results, name, 1)))
        self.say(f"FAILED: {name}. The end of {log_of(self.results, name)}:", "bold red")
        self.say("\n".join(f"  {line}" for line in last_lines(self.results, name, LOG_LINES)), "red")

    def close(self) -> None:
        self.closed.set()
        self.thread.join()
        self.say(f"{self.count()} done in {tqdm.format_interval(time.monotonic() - self.schedule.began)}.")
        if not self.interrupted and (failed := sorted(self.schedule.failed)):
            more = f", and {len(failed) - MOST_SHOWN:,} more" * (len(failed) > MOST_SHOWN)
            self.say(f"Failed: {', '.join(failed[:MOST_SHOWN])}{more}.", "bold red")

    def say(self, text: str, style: str = "") -> None:
        if text:
            self.console.print(Text(text, style), soft_wrap=True)

    def redraw(self) -> None:
        with self.live:
            self.console.show_cursor()  # or a run that is killed would leave the terminal without one
            while not self.closed.wait(0.5):
                with self.lock:
                    picture = self.picture()
                self.live.update(picture, refresh=True)

    def report(self) -> None:
        wait = float(SHORTEST_WAIT)
        while not self.closed.wait(wait):
            with self.lock:
                words = [f"{name}: {word}" for name in self.schedule.running if (word := self.word_of(name))]
                lines = [self.headline(), *words[:MOST_SHOWN]]
            self.say("\n  ".join(lines))
            wait = min(max((time.monotonic() - self.schedule.began) / 10, SHORTEST_WAIT), LONGEST_WAIT)

    def picture(self) -> Group:
        """A bar, and under it the jobs that have been running longest."""
        schedule, now = self.schedule, time.monotonic()
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(len(schedule.kinds), len(schedule.done), width=20), Text(self.headline()))
        lines = [
            f"  {tqdm.format_interval(now - since)}  {name}  {self.word_of(name)}"
            for name, since in list(schedule.running.items())[:MOST_SHOWN]
        ]
        if (more := len(schedule.running) - MOST_SHOWN) > 0:
            lines.append(f"  and {more} more")
        return Group(top, *(Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines))

    def count(self) -> str:
        return f"{len(self.schedule.done):,} of {len(self.schedule.kinds):,} jobs"

    def headline(self) -> str:
        schedule, now = self.schedule, time.monotonic()
        outlook = in_words(schedule.outlook(now, self.trainings_left(now)))
        failed = f", {len(schedule.failed):,} FAILED" if schedule.failed else ""
        return f"{self.count()} in {tqdm.format_interval(now - schedule.began)}{failed}, {outlook}"

    def is_slow(self, name: str) -> bool:
        return time.monotonic() - self.schedule.running[name] > SLOW_SECONDS

    def word_of(self, name: str) -> str:
        """The last line of a running job, such as a training's step or the lock that it waits for."""
        lines = last_lines(self.results, name, 1) if self.is_slow(name) else []
        return Text.from_ansi("".join(lines)).plain.removeprefix(f"{name}: ")

    def trainings_left(self, now: float) -> dict[str, float]:
        """In seconds, by the pace of each running training up to its last checkpoint."""
        for name in filter(self.is_slow, self.schedule.running):
            model = self.jobs[name].model
            for saved in saved_progress(self.results, name, model) if model else []:
                if saved.step > self.ends.get(name, (0, 0))[0]:
                    self.ends[name] = saved.step, now + saved.seconds_left
        return {
            name: max(0, end - now) for name, (_, end) in self.ends.items() if name in self.schedule.running
        }


def in_words(outlook: Outlook) -> str:
    is_partial = bool(outlook.left_out - {"tables", "report"})  # which come last, and are brief
    if outlook.seconds < 1:
        return "time left not yet known" if is_partial else "nearly done"
    further = ", plus training" if "train" in outlook.left_out else ", plus untimed jobs" * is_partial
    return f"about {tqdm.format_interval(outlook.seconds)} left{further}"


def kind_of(job: PlannedJob, review: Review) -> Kind:
    folder = job.name.rpartition("/")[2]
    if not job.model:
        return job.stage, str(job.request.get("task", "")), folder
    is_stored = review.store.find(review.wanted(job.name))
    return ("copy",) if is_stored else (job.stage, job.model.recipe.name, folder)
