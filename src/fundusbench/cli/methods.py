"""`fundusbench methods` and `fundusbench new-method`."""

from pathlib import Path

from fundusbench.errors import BenchError
from fundusbench.planning.config import load_config
from fundusbench.plugins import discovery
from fundusbench.util.paths import ROOT
from fundusbench.util.text import aligned

TEMPLATE = ROOT / "workflow/templates/method.py"


def list_methods() -> None:
    rows, broken = [("METHOD", "LABEL", "SUPERVISION", "SOURCE")], []
    for name, path in discovery.found("methods").items():
        try:
            meta = discovery.read_method(name).meta
        except BenchError as error:
            broken.append(f"{name} is broken: {error}")
        else:
            rows.append((name, meta.label, meta.supervision, meta.citation or f"methods/{path.name}"))
    for name, method in load_config({}).external.items():
        rows.append(
            (name, method.label or name, method.supervision, f"external: {method.outputs or method.enhance}")
        )
    print(*aligned(rows), *broken, sep="\n")


def new_method(name: str) -> None:
    if not discovery.NAME.fullmatch(name) or name == discovery.OTHERS:
        raise BenchError(
            f"`{name}` cannot name a method: use lower-case letters, digits and _, as in my_method"
        )
    if taken := (discovery.found("methods") | discovery.found("eval")).get(name):
        raise BenchError(f"{taken} exists already: choose another name")
    path = Path("methods", f"{name}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(TEMPLATE.read_text(encoding="utf-8").replace("my_method", name), encoding="utf-8")
    print(f"Wrote {path}. Check it with `fundusbench check --method {name}`; `fundusbench run` adds its row.")
    print(f"If your config's `methods` does not end in `others`, list {name} there.")
