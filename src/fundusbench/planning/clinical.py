"""The test sets of real poor photographs and of real lesions."""

from fundusbench.data.sources.catalogue import Lesions
from fundusbench.data.sources.inventory import Entry
from fundusbench.errors import BenchError
from fundusbench.planning.config import LARGEST
from fundusbench.planning.datasets import Data, TestSet
from fundusbench.report.layout import Need
from fundusbench.stages.requests import Selection

FEWEST_POOR = 2  # patients in `poor_test`, for an interval


def clinical_sets(data: Data) -> list[TestSet]:
    """Those that the config names, and then the poor photographs of the training data set."""
    kinds = {"real": real_set, "lesions": lesion_set}
    sets = [kinds[data.described(name).kind](data, name) for name in data.clinical]
    return sets + ([own_poor_photographs(data)] if data.poor_patients("poor_test") >= FEWEST_POOR else [])


def own_poor_photographs(data: Data) -> TestSet:
    config, dataset = data.config, data.config.photographs
    if (name := f"{dataset}_poor") in [*config.tests, *config.vessels, *data.clinical]:
        raise BenchError(f"data/{name}.yaml: the name `{name}` is taken, so choose another")
    parts = {"poor": Selection(part="poor_test", degradation=None, real="poor")}
    good = Selection(part="validation", degradation=None, real="good")
    offers = frozenset[Need](["reference"])
    return TestSet(name, data.label(dataset), "real", dataset, parts, config.size, False, offers, good)


def real_set(data: Data, name: str) -> TestSet:
    entries = DRAWN if data.is_synthetic(name) else data.inventory(name).entries
    good = {entry.part for entry in entries if entry.quality == "good"}
    graded = {(entry.part, entry.quality == "good") for entry in entries if entry.grade}
    facts: dict[Need, bool] = {
        "reference": "train" in good,
        "views": any(entry.eye for entry in entries),
        "grades": {("train", True), ("test", False)} <= graded,
    }
    parts = {"poor": Selection(part="test", degradation=None, real="poor")}
    if facts["grades"]:
        parts["train"] = Selection(part="train", degradation=None, real="any", most=data.config.real.retrain)
    if facts["grades"] and ("test", True) in graded:
        parts["good"] = Selection(part="test", degradation=None, real="good")
    reference = Selection(part="train", degradation=None, real="good") if facts["reference"] else None
    offers = frozenset(need for need, holds in facts.items() if holds)
    return TestSet(name, data.label(name), "real", name, parts, data.config.size, False, offers, reference)


DRAWN = [  # the demo's stand-in has one of each
    Entry("", "", "", part, quality, grade="0", eye="left")
    for part in ("train", "test")
    for quality in ("good", "usable")
]


def lesion_set(data: Data, name: str) -> TestSet:
    """Each part is there degraded, and as it was taken."""
    config, description = data.config, data.described(name)
    assert isinstance(description, Lesions)
    parts = {
        part + suffix: Selection(part=part, degradation=degradation, lesions=True)
        for part in (["train", "test"] if description.train else ["test"])
        for suffix, degradation in (("", config.degradation), ("_untouched", None))
    }
    size = config.real.lesion_size or min(2 * config.size, LARGEST)
    offers = frozenset[Need](["train"] if description.train else [])
    return TestSet(name, data.label(name), "lesions", name, parts, size, shows_originals=True, offers=offers)
