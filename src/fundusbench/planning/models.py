"""Planning the trainings, each with the recipe of its model. Each function returns the name of its job."""

from pathlib import Path

from pydantic import JsonValue

from fundusbench.errors import BenchError
from fundusbench.nn import pretrained
from fundusbench.planning.images import manifest, poor_training_images, training_images
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins.demands import require_trainable
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.runtime.recipes import (
    LOOP,
    SEGMENTER_LOOP,
    SEGMENTING,
    SHARED_CODE,
    Identity,
    Recipe,
    Wanted,
    listed,
    training_code,
)
from fundusbench.settings import SegmenterSettings, TrainingSettings, Values, is_own_file
from fundusbench.stages.requests import Augment, Fetch, Train, TrainSegmenter
from fundusbench.util.files import derived_seed
from fundusbench.util.validation import unknown


def fetch(plan: Plan, weights: str | pretrained.Source) -> str:
    if isinstance(weights, str) and weights not in pretrained.SOURCES:
        raise BenchError(unknown("pretrained network", weights, pretrained.SOURCES))
    place = str(pretrained.cached(weights))
    return plan.add(
        "fetch", f"pretrained/{pretrained.name_of(weights)}", Fetch(weights=weights), {}, watched=place
    )


def segmenter(plan: Plan, role: str) -> str:
    """S_N (`segmenter`), or the audit's `judge`."""
    config, dataset = plan.config, plan.config.vessels[0]
    examples = Augment(role=role, size=config.size)
    data = plan.add(
        "augment", f"data/{dataset}/{role}_examples", examples, {"manifest": manifest(plan, dataset)}
    )
    request = TrainSegmenter(role=role, settings=getattr(config, role))
    recipe = Recipe(
        name=role,
        code={},
        settings=request.settings.model_dump(),
        preparation={"size": config.size},
        seed=derived_seed(role),
    )
    roots = {SEGMENTER_LOOP: SHARED_CODE[SEGMENTER_LOOP]}
    model = wanted(recipe, roots, ["data/examples"], SegmenterSettings().model_dump())
    return plan.add("segmenter", f"segmenters/{role}", request, {"data": data}, model=model)


def train(plan: Plan, method: Plugin[MethodMeta], run: Run) -> str:
    meta, chosen = method.meta, plan.method_settings(method, run.overrides)
    # What only inference reads is left at its default, so the weights cannot depend on it.
    settings = method.settings({key: value for key, value in chosen.items() if key not in meta.inference})
    assert run.seed is not None
    require_trainable(method, settings, plan.config.size * settings["scale"])
    paired, code = meta.supervision == "paired", plan.config.degradation.code
    request = Train(method=method.name, settings=settings, paired=paired, seed=run.seed, degradation=code)
    if not meta.branch:
        return phase(plan, method, f"{run.folder}/model", request, meta.segmenter)

    late, share = meta.branch.settings, settings[meta.branch.at]
    early = {key: value for key, value in settings.items() if key not in late}
    shared = Run(method.name, run.seed, {key: value for key, value in run.overrides.items() if key in early})
    first = request.model_copy(update={"settings": early, "stop": share})
    name = phase(
        plan, method, f"{shared.folder}/first_phase", first, meta.segmenter and "segmenter" not in late
    )
    return phase(
        plan, method, f"{run.folder}/model", request.model_copy(update={"start": share}), meta.segmenter, name
    )


def phase(
    plan: Plan, method: Plugin[MethodMeta], name: str, request: Train, segments: bool, first_phase: str = ""
) -> str:
    if name in plan.jobs:
        return name
    common = method.settings_class.model_validate(request.settings)
    assert isinstance(common, TrainingSettings)
    inputs = {"data": training_images(plan, common.scale), "first_phase": first_phase}
    roots = {method.name: method.roots, LOOP: SHARED_CODE[LOOP]}
    reads = data_read(request.paired) + ["data/grades"] * (common.match_grade and not request.paired)
    if segments:
        inputs["segmenter"], roots[SEGMENTING] = segmenter(plan, "segmenter"), SHARED_CODE[SEGMENTING]
        reads.append("segmenter/weights")
    if method.meta.real or common.inputs == "real":
        if lack := plan.lack_of_poor(method, request.settings):
            raise BenchError(lack)
        inputs["real"] = poor_training_images(plan, common.scale)
        reads += [
            "real/poor_training",
            *["real/labels"] * (common.real_quality != "poor" or common.match_grade),
        ]
    if common.pretrained and is_own_file(common.pretrained):  # its bytes count among the method's files
        if not Path(common.pretrained).expanduser().is_file():
            raise BenchError(f"the settings of {method.name}: there is no file {common.pretrained}")
    elif common.pretrained:
        inputs["pretrained"] = fetch(plan, common.pretrained)
        reads.append("pretrained/weights")
    degradation = plan.config.degradation
    recipe = Recipe(
        name=method.name,
        code={},
        settings=listed(request.settings),
        preparation=preparation(
            plan.config.size * common.scale, degradation.code, degradation.seed, request.paired
        ),
        seed=request.seed,
        start=request.start,
        stop=request.stop,
        reads={"files": Identity(content=plan.own_files(method, request.settings))},
    )
    model = wanted(recipe, roots, reads, method.defaults)
    return plan.add("train", name, request, inputs, [method], model=model)


def data_read(paired: bool) -> list[str]:
    return ["data/inputs", "data/validation", *([] if paired else ["data/targets"])]


def preparation(size: int, code: str, seed: int, paired: bool) -> dict[str, JsonValue]:
    supervision = "paired" if paired else "unpaired"
    return {"size": size, "degradation.code": code, "degradation.seed": seed, "supervision": supervision}


def wanted(recipe: Recipe, roots: dict[str, tuple[str, ...]], reads: list[str], defaults: Values) -> Wanted:
    """`recipe`, with the digests of its code."""
    parts = {part: training_code(part, each) for part, each in roots.items()}
    code = {part: each.digest for part, each in parts.items()}
    definitions = {name: digest for each in parts.values() for name, digest in each.definitions.items()}
    return Wanted(
        recipe=recipe.model_copy(update={"code": code, "definitions": definitions}),
        reads=reads,
        roots=roots,
        at_default=[name for name, value in recipe.settings.items() if defaults.get(name, ...) == value],
    )
