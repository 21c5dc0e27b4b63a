"""Which of a run's jobs have ended, and how long the others will take at the pace of those."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

Kind = tuple[str, ...]
"""A stage, and then what sets a job apart, such as `("train", "tpot", "first_phase")`."""


@dataclass(frozen=True)
class Outlook:
    seconds: float
    left_out: set[str]  # the stages of which no job has yet been timed


@dataclass
class Schedule:
    kinds: dict[str, Kind]  # of the jobs to run, by name
    began: float
    running: dict[str, float] = field(default_factory=dict)  # since when
    done: dict[str, float] = field(default_factory=dict)  # in how many seconds
    failed: set[str] = field(default_factory=set)

    def start(self, name: str, now: float) -> None:
        self.running[name] = now
        self.failed.discard(name)

    def finish(self, name: str, now: float) -> None:
        self.done[name] = now - self.running.pop(name)

    def fail(self, name: str) -> None:
        self.running.pop(name, None)
        self.failed.add(name)

    def outlook(self, now: float, reported: Mapping[str, float]) -> Outlook:
        """`reported` has the seconds left of running jobs that know theirs.

        Any other job takes as long as those that are most like it, and as many run at once as have so far.
        """
        spent = {name: now - since for name, since in self.running.items()}
        known = self.done | {name: spent[name] + left for name, left in reported.items()}
        samples: dict[Kind, list[float]] = defaultdict(list)
        for name, seconds in known.items():
            for kind in widening(self.kinds[name]):
                samples[kind].append(seconds)
        usual = {kind: fmean(seconds) for kind, seconds in samples.items()}

        left, untimed = [0.0], set()
        for name in self.kinds.keys() - self.done.keys() - self.failed:
            like = next((usual[kind] for kind in widening(self.kinds[name]) if kind in usual), None)
            if like is None:
                untimed.add(self.kinds[name][0])
            else:
                left.append(max(0, known.get(name, like) - spent.get(name, 0)))
        at_once = (sum(self.done.values()) + sum(spent.values())) / max(now - self.began, 1e-9)
        return Outlook(max(sum(left) / max(at_once, 1), *left), untimed)


def widening(kind: Kind) -> Iterator[Kind]:
    return (kind[:length] for length in range(len(kind), 0, -1))
