"""Planning the tables, and so every run that they list."""

from fundusbench.errors import BenchError
from fundusbench.planning.config import External
from fundusbench.planning.jobs import Planned
from fundusbench.planning.measurements import measure, measures
from fundusbench.planning.plan import Plan
from fundusbench.report.layout import Layout, Row
from fundusbench.runtime.job import PROVENANCE
from fundusbench.util.files import checksum
from fundusbench.util.paths import PACKAGE

TEMPLATE = PACKAGE / "report/report.html"
GROUPS = ["paired", "unpaired", "none", "control", "reference"]  # in the order of the rows


def plan_tables(plan: Plan) -> None:
    config = plan.config
    inputs: dict[str, Planned] = {f"data/{name}": plan.degrade(name) for name in plan.datasets}

    def row(name: str, overrides: dict[str, float]) -> Row:
        method, runs = plan.methods[name], measure(plan, name, overrides)
        inputs.update({f"{run}/{source}": job for run, jobs in runs.items() for source, job in jobs.items()})
        if isinstance(method, External):
            label, trained = method.label or name, bool(method.train)
            return Row(
                method=name,
                label=label,
                supervision=method.supervision,
                runs=[*runs],
                trained=trained,
                external=True,
            )
        meta, samples = method.meta, plan.method_settings(method, overrides).get("samples")
        return Row(
            method=name,
            label=meta.label,
            supervision=meta.supervision,
            runs=[*runs],
            trained=meta.trained,
            samples=samples,
        )

    rows = sorted((row(name, {}) for name in plan.methods), key=lambda row: GROUPS.index(row.supervision))
    ablation, setting = [], ""
    if config.ablation and (varied := plan.methods.get(config.ablation.method)):
        if isinstance(varied, External):
            raise BenchError("`ablation.method` must be a method in methods/")
        setting = config.ablation.setting
        usual = plan.method_settings(varied, {}).get(setting)
        for value in config.ablation.values:  # Table 1's run serves for its own value
            made = row(varied.name, {} if value == usual else {setting: value})
            ablation.append(made.model_copy(update={"label": f"{value:g}", "value": value}))

    layout = Layout(
        preset=config.preset,
        size=config.size,
        datasets={
            name: "drawn retinas" if plan.is_synthetic(name) else each.label
            for name, each in plan.datasets.items()
        },
        code=config.degradation.code,
        seeds=config.seeds,
        remarks=remarks(plan),
        measures=measures(plan),
        rows=rows,
        setting=setting,
        ablation=ablation,
    ).model_dump(mode="json")
    names = [
        f"table{number}.{form}" for number in ((1, 2) if ablation else (1,)) for form in ("csv", "md", "tex")
    ]
    files = [f"tables/{name}" for name in (*names, PROVENANCE)]
    plan.add("tables", "tables", {"layout": layout}, dict(inputs), files=files)

    # The report also shows training curves, pictures, and what S_N sees in them.
    inputs |= {name: job for name, job in plan.jobs.items() if name.endswith("/model")}
    inputs |= {f"data/{name}": job for name, job in plan.image_sets().items()}
    if ablation and "segmenters/segmenter" in plan.jobs:
        inputs["segmenter"] = plan.jobs["segmenters/segmenter"]
    files = ["report.html", f"figures/{PROVENANCE}"]
    plan.add("report", "figures", {"layout": layout}, inputs, watched=checksum(TEMPLATE), files=files)


def remarks(plan: Plan) -> list[str]:
    """So that a short run, or one with substitutes, cannot pass for the paper's."""
    changed, substitutes = [], []
    for method in plan.methods.values():
        if isinstance(method, External) or not method.meta.trained:
            continue
        usual, ours = method.settings({}), plan.method_settings(method, {})
        if ours != usual:
            changed.append(method.meta.label)
        if (weights := usual["pretrained"]) and ours["pretrained"] != weights:
            instead = (
                f"uses {ours['pretrained']}" if ours["pretrained"] else "trains its encoder from scratch"
            )
            substitutes.append(f"{method.meta.label} {instead}, in place of pretrained {weights}.")
    general = (
        f"Width, training length or other settings are not those of a full run for {', '.join(changed)}."
    )
    drawn = ["Drawn retinas show the workflow, and rank nothing."] if plan.config.synthetic else []
    return drawn + ([general] if changed else []) + substitutes
