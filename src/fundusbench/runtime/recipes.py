"""A recipe is all that decides a model's weights. A model is trained only if no stored one has its recipe."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Self

import yaml
from pydantic import Field, JsonValue

from fundusbench.runtime.digests import Code, Scope, code_of
from fundusbench.settings import Strict, TrainingSettings
from fundusbench.util.files import fingerprint
from fundusbench.util.paths import PACKAGE

SAME_WEIGHTS = PACKAGE / "runtime/same_weights.yaml"

LOOP, SEGMENTER_LOOP, SEGMENTING = "(loop)", "(segmenter loop)", "(segmenting)"
SHARED_CODE: dict[str, tuple[str, ...]] = {
    LOOP: ("fundusbench.training.methods.method_training",),
    SEGMENTER_LOOP: ("fundusbench.training.vessels.segmenter_training",),
    SEGMENTING: ("fundusbench.training.vessels.load_segmenter",),
}
PLUMBING = ("fundusbench.errors", "fundusbench.nn.pretrained", "fundusbench.training.checkpoint")
INTERFACE = tuple(
    f"fundusbench.method.{name}" for name in ("Aids", "Batch", "Enhancer", "Learner", "Progress", "Trainable")
)
FIRST_SETTINGS = (
    *("samples", "batch_size", "learning_rate", "validations", "precision"),
    *("flips", "match_grade", "scale", "pretrained"),
)
# A recipe lists any other shared setting only where it is not at this default, so no default may change.
UNLISTED = TrainingSettings().model_dump(mode="json", exclude=set(FIRST_SETTINGS))
CHANGED = {
    "data/inputs": "its training photographs have changed",
    "data/targets": "its clean training photographs have changed",
    "data/validation": "its validation photographs have changed",
    "data/grades": "the grades of its training photographs have changed",
    "real/poor_training": "its real poor photographs have changed",
    "real/labels": "the qualities or grades of its real poor photographs have changed",
    "data/examples": "its labelled photographs have changed",
    "segmenter/weights": "S_N's weights have changed",
    "pretrained/weights": "its pretrained weights have changed",
    "files": "a file that it reads has changed",
}


class Identity(Strict):
    """Of something that training reads.

    Another CPU may round a prepared pixel differently, and a GPU never trains S_N to the same bytes twice.
    So two things also count as one if they were made from the same files, settings and code.
    """

    content: str
    source: str = ""

    def matches(self, other: Self) -> bool:
        return self.content == other.content or (self.source == other.source != "")


class HarmlessEdit(Strict):
    """The user's word that other code would have given the same weights."""

    code: dict[str, str]
    changed: list[str]
    reason: str
    date: str


class Recipe(Strict):
    name: str  # of the method, or the segmenter's role
    code: dict[str, str]  # digests: the method's own under its name, and those of `SHARED_CODE`
    settings: dict[str, JsonValue]
    preparation: dict[str, JsonValue]  # the images' size and degradation
    seed: int
    start: float = 0  # the share of the training that a first phase does
    stop: float = 1  # below 1, this is such a first phase
    reads: dict[str, Identity] = Field(default_factory=dict)

    # These say more about it, and are no part of its key.
    definitions: dict[str, str] = Field(default_factory=dict)
    harmless_edits: list[HarmlessEdit] = Field(default_factory=list)
    assumed: dict[str, JsonValue] = Field(default_factory=dict)  # later settings, at their first defaults

    def digest(self, reads: Mapping[str, str]) -> str:
        return fingerprint(
            self.model_dump(exclude={"reads", "definitions", "harmless_edits", "assumed"}), reads
        )

    def excuse(self, code: Mapping[str, str]) -> HarmlessEdit | None:
        """The declaration that lets this model stand in for one trained by `code`, if it needs one."""
        edits = [] if same_code(self.code, code) else self.harmless_edits
        return next((edit for edit in edits if same_code(edit.code, code)), None)

    @property
    def key(self) -> str:
        return self.digest({name: each.content for name, each in self.reads.items()})

    @property
    def source(self) -> str:
        return self.digest({name: each.source or each.content for name, each in self.reads.items()})


class Wanted(Strict):
    """A model that a run needs. What it reads from other jobs is known only once those have run."""

    recipe: Recipe
    reads: list[str]  # such as `data/inputs`: the name of an input, and of one of its identities
    roots: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # of each digest in the recipe
    at_default: list[str] = Field(default_factory=list)  # settings that an older recipe may lack
    in_place: str = ""  # the weights that the run's folder holds; they win if several would do

    def given(self, identities: Mapping[str, Identity]) -> Self:
        reads = self.recipe.reads | {name: identities[name] for name in self.reads if name in identities}
        return self.model_copy(update={"recipe": self.recipe.model_copy(update={"reads": reads})})

    @property
    def unknown(self) -> list[str]:
        return [name for name in self.reads if name not in self.recipe.reads]

    def accepts(self, stored: Recipe) -> bool:
        """As far as is known yet."""
        return not self.differences(stored) and (
            self.has_code_of(stored) or bool(stored.excuse(self.recipe.code))
        )

    def has_code_of(self, stored: Recipe) -> bool:
        return same_code(stored.code, self.recipe.code)

    def new_defaults(self, stored: Recipe) -> dict[str, JsonValue]:
        """A setting that did not exist when `stored` was trained is taken to have been at its default."""
        known = UNLISTED | stored.settings | stored.assumed
        return {name: self.recipe.settings[name] for name in self.at_default if name not in known}

    def differences(self, stored: Recipe) -> list[str]:
        """Those that no one can declare harmless, in words."""
        ours = self.recipe
        if (stored.name, stored.seed) != (ours.name, ours.seed):
            return [f"it was {stored.name} with seed {stored.seed}"]
        before = UNLISTED | self.new_defaults(stored) | stored.assumed | stored.settings
        found = [
            *changed_values(before, UNLISTED | ours.settings),
            *changed_values(stored.preparation, ours.preparation),
        ]
        if not found and (stored.start, stored.stop) != (ours.start, ours.stop):
            return ["its phases have changed"]
        return found or [
            CHANGED[name]
            for name, each in ours.reads.items()
            if name in stored.reads and not each.matches(stored.reads[name])
        ]

    def edited(self, stored: Recipe) -> list[str]:
        """The definitions that are not as they were."""
        before, now = stored.definitions, self.recipe.definitions
        if not before:  # version 0.1 recorded none
            return []
        known = set(before.values())
        return [name for name in now if now[name] not in known]

    def reasons(self, stored: Recipe) -> list[str]:
        """Why `stored` will not do."""
        if self.has_code_of(stored) or stored.excuse(self.recipe.code):
            return self.differences(stored)
        edited = self.edited(stored)
        where = f" ({', '.join(edited[:3])}{', …' * (len(edited) > 3)})" if edited else ""
        return [*self.differences(stored), f"its code has changed{where}"]


def listed(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    return {name: value for name, value in settings.items() if UNLISTED.get(name, ...) != value}


def changed_values(before: Mapping[str, JsonValue], now: Mapping[str, JsonValue]) -> list[str]:
    return [
        f"`{name}` was {before.get(name, 'not set')} and is now {value}"
        for name, value in now.items()
        if name not in before or before[name] != value
    ]


@cache
def same_weights() -> dict[str, list[str]]:
    return yaml.load(SAME_WEIGHTS.read_text(encoding="utf-8"), yaml.BaseLoader)


def same_code(a: Mapping[str, str], b: Mapping[str, str]) -> bool:
    return a.keys() == b.keys() and all(
        a[part] == b[part] or {a[part], b[part]} <= {*same_weights().get(part, [])} for part in a
    )


def training_code(part: str, roots: Iterable[str]) -> Code:
    """The loop answers for the interface, and a method for S_N only if it uses it."""
    given = {LOOP: ("fundusbench.training.vessels",), SEGMENTER_LOOP: (), SEGMENTING: INTERFACE}
    return code_of(tuple(roots), Scope(for_training=True, given=PLUMBING + given.get(part, INTERFACE)))
