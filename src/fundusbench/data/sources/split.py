"""Dividing photographs by patient, with a similar mix of retinopathy grades in every part."""

from collections import defaultdict
from collections.abc import Callable, Container, Set
from dataclasses import replace
from itertools import cycle

from pydantic import PositiveInt

from fundusbench.data.sources.inventory import Entry
from fundusbench.errors import BenchError
from fundusbench.settings import Strict
from fundusbench.util.files import fingerprint

FEWEST_TRAINING = 2  # in each pool


class Split(Strict):
    """Numbers of photographs. `inputs` get degraded; `targets` are the unpaired clean ones."""

    inputs: PositiveInt = 5_000
    targets: PositiveInt = 5_000
    validation: PositiveInt = 300
    test: PositiveInt = 6_217
    # True: the counts must be met, and all further photographs go to validation.
    # False: `inputs` and `targets` shrink to what there is, and further photographs are not used.
    exact: bool = True
    poor: PositiveInt | None = None  # the most real poor photographs for training, and for test
    seed: int = 0
    unseen_by_shipped: bool = False  # test no patient whom the shipped weights were trained or selected on

    @property
    def total(self) -> int:
        return self.inputs + self.targets + self.validation + self.test

    def require(self, count: int, where: str) -> None:
        fewest = self.total if self.exact else self.validation + self.test + 2 * FEWEST_TRAINING
        if count < fewest:
            raise BenchError(
                f"{where} has {count:,} good photographs, and `split` needs {fewest:,}. "
                "Complete the data set, or choose a smaller preset or `split`."
            )


def patients_in_order(entries: list[Entry], seed: int) -> list[list[Entry]]:
    """Each patient's photographs, shuffled so that any stretch of the list has the same mix of grades."""
    patients, grades = defaultdict(list), defaultdict(list)
    for entry in entries:
        patients[entry.patient].append(entry)
    for patient in sorted(patients, key=lambda patient: fingerprint(seed, patient)):
        grades[max(entry.grade for entry in patients[patient])].append(patient)
    place = {each: (rank + 0.5) / len(group) for group in grades.values() for rank, each in enumerate(group)}
    return [patients[patient] for patient in sorted(place, key=lambda patient: (place[patient], patient))]


def divide(entries: list[Entry], split: Split, untested: Container[str] = ()) -> list[Entry]:
    """The photographs that are used, each with its part. No patient in `untested` goes to `test`."""
    waiting = patients_in_order(entries, split.seed)

    def take(part: str, count: int, barred: Container[str] = ()) -> list[Entry]:
        """Whole patients: exactly `count` photographs where they can make that up, or else a few more."""
        taken: list[Entry] = []
        passed = []
        for patient in waiting:
            if len(taken) + len(patient) <= count and patient[0].patient not in barred:
                taken += patient
            else:
                passed.append(patient)
        if len(taken) < count and (spare := [each for each in passed if each[0].patient not in barred]):
            taken += spare[0]
            passed.remove(spare[0])
        if not taken:
            raise BenchError(f"no patient is left for the part `{part}`: add patients, or lower `split`")
        waiting[:] = passed
        return [replace(entry, part=part) for entry in sorted(taken, key=lambda entry: entry.image)]

    def left() -> int:
        return sum(map(len, waiting))

    test = take("test", split.test, untested)
    if split.exact:
        training = take("inputs", split.inputs) + take("targets", split.targets)
        return training + take("validation", left()) + test
    validation = take("validation", split.validation)
    share = left() * split.inputs // (split.inputs + split.targets)
    return take("inputs", min(split.inputs, share)) + take("targets", split.targets) + validation + test


def divide_poor(
    entries: list[Entry], divided: list[Entry], seed: int, untested: Container[str]
) -> list[Entry]:
    """The poor ones among `entries`, in the parts `poor_training` and `poor_test`.

    They follow their patient's good photographs in `divided`, and patients who have none there take turns.
    Those of `targets` are left out, so that an unpaired method's two pools share no patient.
    """
    follows = {"inputs": "poor_training", "test": "poor_test"}
    parts = {entry.patient: follows.get(entry.part) for entry in divided}
    turns, chosen = cycle(follows.values()), []
    for photographs in patients_in_order([entry for entry in entries if entry.quality != "good"], seed):
        patient = photographs[0].patient
        part = parts[patient] if patient in parts else "poor_training" if patient in untested else next(turns)
        chosen += [replace(entry, part=part) for entry in photographs if part]
    return chosen


def choose(
    entries: list[Entry],
    split: Split,
    untested: Set[str],
    first: Callable[[list[Entry], int | None], list[Entry]] = lambda entries, most: entries[:most],
    divide_good: Callable[[list[Entry], Split, Set[str]], list[Entry]] = divide,
) -> list[Entry]:
    """The good and the poor photographs that are used, each with its part.

    Planning opens no file, and takes the defaults. The job's `first` passes over what cannot be read, and its
    `divide_good` knows of copies.
    """
    patients = patients_in_order([entry for entry in entries if entry.quality == "good"], split.seed)
    good = first([entry for patient in patients for entry in patient], None if split.exact else split.total)
    chosen = divide_good(good, split, untested)
    poor = divide_poor(entries, chosen, split.seed, untested)
    for part in ("poor_training", "poor_test"):
        chosen += first([entry for entry in poor if entry.part == part], split.poor)
    return chosen
