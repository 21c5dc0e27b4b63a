"""A run's protocol: all that must be the same for its scores to stand beside another's."""

import os
from collections.abc import Iterator, Mapping
from functools import cache

import yaml
from pydantic import JsonValue

from fundusbench.packs.contents import WITHHELD, Protocol, without_paths
from fundusbench.packs.requests import Images
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.images import manifest
from fundusbench.planning.plan import Plan
from fundusbench.planning.tasks import reference_images, tasks_of, witnesses
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.files import WEIGHTS_SUFFIXES
from fundusbench.plugins.meta import MeasurementMeta, MethodMeta, SetScoreMeta
from fundusbench.report.layout import PROBES
from fundusbench.runtime.digests import Scope, code_of
from fundusbench.runtime.recipes import INTERFACE, PLUMBING
from fundusbench.settings import Values
from fundusbench.util.files import fingerprint
from fundusbench.util.paths import PACKAGE

DATASET = "the data set"
# Reading images, and saving and resuming a training, cannot change a score.
MEASURING = Scope(
    True, (*PLUMBING, *INTERFACE, "fundusbench.task", "fundusbench.data", "fundusbench.training.loop")
)
# The pixels that these make need not be the same at two sites, so their code is compared.
ALTERING = tuple(
    f"fundusbench.data.degradation.alterations.{name}" for name in ("plant_lesions", "erase_vessels")
)
REGISTERING = ("fundusbench.scoring.registration.register", "fundusbench.scoring.registration.View")


@cache
def same_scores() -> dict[str, str]:
    return dict(yaml.load((PACKAGE / "planning/same_scores.yaml").read_text(), yaml.BaseLoader))


def measuring_digest(roots: tuple[str, ...]) -> str:
    """That of the first version of this code to give the same scores."""
    digest = code_of(roots, MEASURING).digest
    return same_scores().get(digest, digest)


def protocol_of(plan: Plan, test_sets: list[TestSet]) -> Protocol:
    return Protocol(
        test_sets={each.name: preparation(plan, each) for each in test_sets},
        measurements={each.name: measuring(plan, each) for each in (*plan.metrics, *plan.tasks)},
    )


def preparation(plan: Plan, test_set: TestSet) -> dict[str, JsonValue]:
    chosen = [part.degradation for part in test_set.parts.values() if part.degradation]
    chosen += [plan.config.degradation] * (test_set.kind == PROBES)
    facts: dict[str, JsonValue] = {
        DATASET: test_set.dataset,
        "the size": test_set.size,
        "the degradation": " ".join(dict.fromkeys(each.code for each in chosen)) or "none",
        "the degradation's seed": chosen[0].seed if chosen else None,
    }
    if test_set.kind == PROBES:
        facts["the digest of the code that alters it"] = code_of(ALTERING, Scope(True, PLUMBING)).digest
    return facts


def disguised(text: str) -> str:
    """Two sites may keep a file in different places. Any other text must be the same."""
    is_file = text.lower().endswith(WEIGHTS_SUFFIXES) or os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111
    return WITHHELD if is_file else f"a text with the digest {fingerprint(text)}"


def files_behind(plan: Plan, method: Plugin[MethodMeta], settings: Values) -> str:
    """A digest of those that it reads to enhance. Only training reads `pretrained`."""
    return plan.own_files(method, {key: value for key, value in settings.items() if key != "pretrained"})


def measuring(plan: Plan, plugin: Plugin[MeasurementMeta]) -> dict[str, JsonValue]:
    settings, meta = plugin.settings(plan.config.tasks.get(plugin.name, {})), plugin.meta
    network = getattr(meta, "features", None)
    roots = (*plugin.roots, *([f"fundusbench.eval._{network}.features"] if network else []))
    if isinstance(meta, SetScoreMeta):
        roots += ("fundusbench.scoring.pooled.pooled",)
    facts = {f"`{key}`": without_paths(value, disguised) for key, value in settings.items()}
    if "views" in getattr(meta, "needs", ()):
        facts["the digest of the registration's code"] = measuring_digest(REGISTERING)
    if getattr(meta, "judge", False):
        facts |= {f"the judge's `{key}`": value for key, value in plan.config.judge.model_dump().items()}
        facts["the judge's data"] = plan.config.vessels[0]
    return facts | {
        "the digest of its code": measuring_digest(roots),
        "the digest of its files": plan.own_files(plugin, settings),
        "its pretrained network": meta.model_dump(mode="json")["pretrained"],
    }


def differences(ours: Protocol, theirs: Protocol, test_sets: list[str]) -> Iterator[str]:
    """Of these test sets, and of the metrics and tasks that both have."""

    def between(what: str, here: Mapping[str, JsonValue], there: Mapping[str, JsonValue]) -> Iterator[str]:
        for key in here:
            if key in there and here[key] != there[key]:
                yield f"For {what}, {key} is {here[key]} here and {there[key]} in the pack"

    for name in test_sets:
        yield from between(f"the test set {name}", ours.test_sets[name], theirs.test_sets[name])
    for name, facts in ours.measurements.items():
        yield from between(f"eval/{name}.py", facts, theirs.measurements.get(name, {}))


def image_sets(plan: Plan, test_set: TestSet) -> dict[str, Images]:
    """Its images, and any good or second photographs with which its tasks compare them."""
    folders = {test_set.name: images_of(plan, test_set)}
    needs = {need for task in tasks_of(plan) if task.test_set == test_set for need in task.meta.needs}
    if test_set.reference and needs & {"reference", "grades"}:
        folders[f"{test_set.name}/reference"] = reference_images(plan, test_set)
    if "views" in needs:
        folders[f"{test_set.name}/registration"] = witnesses(plan, test_set)
    source = manifest(plan, test_set.dataset)
    return {
        name: Images(label=f"the test set {name}", folder=folder, size=test_set.size, manifest=source)
        for name, folder in folders.items()
    }
