"""Planning a method from elsewhere: a folder of its outputs, or commands that make them."""

import shlex
from pathlib import Path

from fundusbench.data.listing import walk
from fundusbench.errors import BenchError
from fundusbench.planning.config import External
from fundusbench.planning.datasets import stamps
from fundusbench.planning.jobs import Planned
from fundusbench.planning.plan import Plan, run_folder
from fundusbench.util.files import checksum, fingerprint

# Not every file, because research code writes its logs and weights beside itself.
SOURCE_SUFFIXES = {
    *(".py", ".pyx", ".sh", ".m", ".r", ".jl", ".lua", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".cuh"),
    *(".yaml", ".yml", ".json", ".toml", ".cfg", ".ini"),
}


def export(plan: Plan) -> Planned:
    return plan.add("export", "export/inputs", {"supervision": None}, plan.image_sets())


def collect(plan: Plan, name: str, method: External, seed: int | None) -> Planned:
    run, sets = run_folder(name, {}, seed), plan.image_sets()
    if method.outputs:
        folder = Path(method.outputs).expanduser()
        if not folder.is_dir():
            raise BenchError(f"external.{name}.outputs: there is no folder {folder}")
        files = walk(folder)
        watched = fingerprint(files, stamps(str(folder / file) for file in files))
        return plan.add("collect", f"{run}/enhanced", {"folder": str(folder)}, sets, watched=watched)

    source = fingerprint([(str(path), checksum(path)) for path in watched_files(name, method)])

    def command(step: str, text: str | None, inputs: dict[str, Planned]) -> Planned:
        return plan.add(
            "command", f"{run}/command_{step}", {"command": text, "seed": seed or 0, "source": source}, inputs
        )

    given = {"input": export(plan)}
    if method.train:
        data = {"data": plan.degrade(plan.config.photographs)}
        images = plan.add("export", f"export/{method.supervision}", {"supervision": method.supervision}, data)
        given["model"] = command("model", method.train, {"images": images})
    made = command("output", method.enhance, given)
    return plan.add("collect", f"{run}/enhanced", {"folder": str(made.output)}, sets | {"made": made})


def watched_files(name: str, method: External) -> list[Path]:
    """Its environment file, the files that its commands name, and the source files under `watch`."""
    try:
        words = shlex.split(f"{method.train or ''} {method.enhance}")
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
    return sorted(files)
