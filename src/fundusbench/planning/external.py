"""Planning a method from elsewhere: a folder of its outputs, or commands that make them."""

import shlex
from pathlib import Path

from fundusbench.data.listing import walk
from fundusbench.errors import BenchError
from fundusbench.planning.config import External
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.images import training_images
from fundusbench.planning.models import data_read, preparation
from fundusbench.planning.plan import Plan
from fundusbench.planning.runs import Run
from fundusbench.plugins.files import WEIGHTS_SUFFIXES
from fundusbench.runtime.recipes import Identity, Recipe, Wanted
from fundusbench.stages.requests import Collect, Command, Export
from fundusbench.util.files import fingerprint

# Not every file, because research code writes its logs and weights beside itself.
SOURCE_SUFFIXES = {
    *(".py", ".pyx", ".sh", ".m", ".r", ".jl", ".lua", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".cuh"),
    *(".yaml", ".yml", ".json", ".toml", ".cfg", ".ini"),
}


def export(plan: Plan, test_set: TestSet) -> str:
    return plan.add(
        "export", f"export/inputs/{test_set.name}", Export(), {"images": images_of(plan, test_set)}
    )


def can_have(method: External, test_set: TestSet) -> bool:
    """Whether it has a row in the table of a further test set."""
    if method.outputs and not (Path(method.outputs).expanduser() / test_set.name).is_dir():
        return False
    return not test_set.shows_originals


def collect(plan: Plan, method: External, run: Run, test_set: TestSet) -> str:
    if (name := f"{run.folder}/enhanced/{test_set.name}") in plan.jobs:
        return name
    inputs, listing = {"images": images_of(plan, test_set)}, ""
    if method.outputs:
        folder = Path(method.outputs).expanduser() / test_set.name
        if not folder.is_dir():
            missing = folder if folder.parent.is_dir() else folder.parent
            raise BenchError(f"external.{run.method}.outputs: there is no folder {missing}")
        listing = fingerprint(walk(folder))
    else:
        inputs["made"] = enhance(plan, method, run, test_set)
        folder = plan.config.results / inputs["made"]
    return plan.add(
        "collect", name, Collect(folder=str(folder), test_set=test_set.name), inputs, watched=listing
    )


def enhance(plan: Plan, method: External, run: Run, test_set: TestSet) -> str:
    request = Command(command=method.enhance or "", seed=run.seed or 0)
    inputs = {"images": export(plan, test_set), "model": train(plan, method, run) if method.train else None}
    if "{mask}" in request.command:
        images = {"images": images_of(plan, test_set)}
        inputs["masks"] = plan.add("export", f"export/masks/{test_set.name}", Export(masks=True), images)
    source = fingerprint(source_of(plan, run.method, method, request.command))
    return plan.add(
        "command", f"{run.folder}/command_output/{test_set.name}", request, inputs, watched=source
    )


def train(plan: Plan, method: External, run: Run) -> str:
    exported = Export(supervision=method.supervision)
    data = plan.add("export", f"export/{method.supervision}", exported, {"images": training_images(plan)})
    request = Command(command=method.train or "", seed=run.seed or 0)
    model = Wanted(recipe=recipe_of(plan, method, run), reads=data_read(method.supervision == "paired"))
    return plan.add("command", f"{run.folder}/model", request, {"data": data}, model=model)


def recipe_of(plan: Plan, method: External, run: Run) -> Recipe:
    config, paired = plan.config, method.supervision == "paired"
    source = source_of(plan, run.method, method, method.train or "")
    code = {
        path: checksum for path, checksum in source.items() if not path.lower().endswith(WEIGHTS_SUFFIXES)
    }
    weights = [checksum for path, checksum in source.items() if path not in code]
    return Recipe(
        name=run.method,
        code={run.method: fingerprint(sorted(code.values()))},
        definitions=code,
        settings={"train": method.train or ""},
        preparation=preparation(config.size, config.degradation.code, config.degradation.seed, paired),
        seed=run.seed or 0,
        reads={"files": Identity(content=fingerprint(sorted(weights)))},
    )


def source_of(plan: Plan, name: str, method: External, command: str) -> dict[str, str]:
    """The checksums of its environment file, the files that `command` names, and the source under `watch`."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BenchError(f"external.{name}: {error} in a command") from None
    files = {Path(word) for word in words if len(word) < 255 and Path(word).is_file()}
    for path in map(Path, [*method.watch, *([method.conda] if method.conda else [])]):
        if not path.exists():
            raise BenchError(f"external.{name}: there is no {path}")
        sources = (
            file for file in path.rglob("*") if file.suffix.lower() in SOURCE_SUFFIXES and file.is_file()
        )
        files |= {path} if path.is_file() else set(sources)
    return {str(path): plan.checksums.of(path) for path in sorted(files)}
