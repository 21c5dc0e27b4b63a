"""Planning the tables, and so every run that they list."""

from pathlib import PurePath

from fundusbench.errors import BenchError
from fundusbench.planning import external
from fundusbench.planning.config import ChosenTable, External
from fundusbench.planning.datasets import TestSet
from fundusbench.planning.enhancing import images_of
from fundusbench.planning.images import training_images
from fundusbench.planning.measurements import metric_measures
from fundusbench.planning.own_tables import chosen_columns
from fundusbench.planning.packs import Joining
from fundusbench.planning.plan import Plan
from fundusbench.planning.references import references_of
from fundusbench.planning.remarks import remarks_on
from fundusbench.planning.review import Review
from fundusbench.planning.runs import Run
from fundusbench.planning.sweep import plan_sweep
from fundusbench.planning.tasks import main_measures
from fundusbench.planning.workload import further_sets, measure_runs, test_sets
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.report.layout import DEGRADATIONS, SUPERVISIONS, ImageSet, Layout, OwnTable, Row
from fundusbench.runtime.provenance import PROVENANCE
from fundusbench.settings import Values
from fundusbench.stages.requests import Publish, Report
from fundusbench.util.paths import PACKAGE

TEMPLATES = sorted(path for kind in ("html", "css", "js") for path in PACKAGE.glob(f"report/*.{kind}"))
FORMS = ("csv", "md", "tex")


def plan_tables(plan: Plan) -> Review:
    """Plan every job. The review that is returned says which of them are done."""
    if plan.config.sweeping:
        return plan_sweep(plan)
    rows = [plan_row(plan, name, {}, further_sets(plan)) for name in plan.listed]
    ablation, packed = plan_ablation(plan), list[Row]()
    for pack in plan.packs:
        listed, varied = Joining(plan, pack, lay_out(plan, [], [])).join()
        packed, ablation = packed + listed, ablation + varied
    layout = lay_out(
        plan, sorted(packed + rows, key=lambda row: SUPERVISIONS.index(row.supervision)), ablation
    )
    own = {name: plan_own_table(plan, layout, name, table) for name, table in plan.tables.items()}
    layout = layout.model_copy(update={"own": own})
    layout = layout.model_copy(update={"references": references_of(plan, layout)})
    images = [training_images(plan), *(images_of(plan, each) for each in test_sets(plan))]
    for test_set in test_sets(plan):  # made only on request, or for a method that needs them
        if not test_set.shows_originals:
            external.export(plan, test_set)

    code = {name: job.model.recipe.code for name, job in plan.jobs.items() if job.model}
    request = Publish(layout=layout, code=code)

    def jobs_of(*stages: str) -> list[str]:
        return [name for name, job in plan.jobs.items() if job.stage in stages]

    inputs = {"scores": jobs_of("score"), "tasks": jobs_of("evaluate"), "images": images}
    inputs["packs"] = jobs_of("unpack")
    plan.add("tables", "tables", request, inputs, files=table_files(request.layout))
    # The report also shows training curves, pictures, and what S_N sees in them.
    inputs["enhanced"] = jobs_of("enhance", "collect")
    inputs["models"] = [name for name in jobs_of("train") if name.endswith("/model")]
    shown = ablation and not ablation[0].packed
    inputs["segmenter"] = [name for name in jobs_of("segmenter") if shown and name.endswith("/segmenter")]
    plan.config.figure.check(request.layout)
    report = Report(**dict(request), figure=plan.config.figure)
    files, templates = ["report.html", f"figures/{PROVENANCE}"], " ".join(map(plan.checksums.of, TEMPLATES))
    plan.add("report", "figures", report, inputs, watched=templates, files=files)
    return Review(plan)


def plan_row(plan: Plan, name: str, overrides: Values, further: list[TestSet]) -> Row:
    method = plan.methods[name]
    trained, runs = plan.is_trained(name), plan.runs(name, overrides)
    lacks = measure_runs(plan, runs, further)
    folders = [run.folder for run in runs]
    if isinstance(method, External):
        return Row(
            method=name,
            label=method.label or name,
            supervision=method.supervision,
            runs=folders,
            trained=trained,
            external=True,
            models=models_of(plan, runs, method.label or name),
            lacks=lacks,
        )
    usual = plan.method_settings(method, plan.variant_settings(name))
    settings = plan.method_settings(method, runs[0].overrides)
    models = [plan.jobs[f"{folder}/model"] for folder in folders if trained]
    return Row(
        method=name,
        label=method.meta.label,
        supervision=method.meta.supervision,
        runs=folders,
        first_phases=[
            each.inputs.get("first_phase", [each.model.recipe.key])[0] for each in models if each.model
        ],
        trained=trained,
        samples=None if settings.get("epochs") else settings.get("samples"),  # type: ignore[arg-type]
        shortened=trained and usual != method.defaults,
        models=models_of(plan, runs, method.meta.label),
        lacks=lacks,
        remarks=substitutes(method, settings) + remarks_on(plan, method, runs[0].overrides),
    )


def plan_ablation(plan: Plan) -> list[Row]:
    chosen = plan.config.ablation
    if not (chosen and chosen.method in plan.listed):
        return []
    if isinstance(plan.methods[chosen.method], External):
        raise BenchError("`ablation.method` must be a method in methods/")
    rows = []
    for value in chosen.values:  # Table 1's run serves for its own value
        row = plan_row(plan, chosen.method, {chosen.setting: value}, [])
        rows.append(row.model_copy(update={"label": f"{value:g}", "value": value}))
    return rows


def plan_own_table(plan: Plan, layout: Layout, name: str, table: ChosenTable) -> OwnTable:
    """A row that is in no other table is measured only for this one's columns."""
    if name in (*layout.table_names, "table2", "comparisons", "published", DEGRADATIONS):
        raise BenchError(f"tables.{name}: the benchmark writes a table of that name, so choose another")
    measures, rows = chosen_columns(layout, name, table.columns), list[Row]()
    listed = {row.method: row for row in layout.rows}
    for _, chosen in table.grouped_rows:
        if chosen.settings or not (row := listed.get(chosen.method)):
            with plan.only() as wanted:
                row = plan_row(plan, chosen.method, chosen.settings, further_sets(plan))
                wanted.update(f"{run}/{each.source}" for run in row.runs for each in measures)
        if any(each.key == row.key for each in rows):
            raise BenchError(f"tables.{name}: two of its rows are {row.name} with the same settings")
        varied = "".join(f", {key} = {value}" for key, value in chosen.settings.items())
        rows.append(row.model_copy(update={"label": chosen.label or row.label + varied}))
    return OwnTable(
        caption=table.caption or name.replace("_", " ").capitalize(),
        label=table.label,
        heading=table.heading,
        rows=rows,
        groups=[group for group, _ in table.grouped_rows],
        measures=measures,
    )


def substitutes(method: Plugin[MethodMeta], settings: Values) -> list[str]:
    """So that a run with other pretrained weights cannot pass for the paper's."""
    usual, ours = method.defaults.get("pretrained"), settings.get("pretrained")
    if not usual or ours == usual:
        return []
    instead = f"uses {PurePath(str(ours)).name}" if ours else "trains its encoder from scratch"
    return [f"{method.meta.label} {instead}, in place of pretrained {usual}."]


def models_of(plan: Plan, runs: list[Run], label: str) -> dict[str, str]:
    """The trainings behind a row, each with its name in a sentence."""
    jobs = [plan.jobs[f"{run.folder}/model"] for run in runs if run.seed is not None]
    own = [name for job in jobs for name in (job.name, *job.inputs.get("first_phase", []))]
    return dict.fromkeys(own, label) | {
        name: "S_N" for job in jobs for name in job.inputs.get("segmenter", [])
    }


def lay_out(plan: Plan, rows: list[Row], ablation: list[Row]) -> Layout:
    config, data = plan.config, plan.data

    def images(test_set: TestSet) -> ImageSet:
        selection = test_set.parts.get("test") or test_set.parts.get("poor") or data.main.parts["test"]
        borrows = test_set.kind == "vessels" and "train" not in test_set.parts
        return ImageSet(
            label=test_set.label,
            kind=test_set.kind,
            folder=images_of(plan, test_set),
            size=test_set.size,
            degradation=selection.degradation.code if selection.degradation else None,
            part=selection.part,
            drawn=data.is_synthetic(test_set.dataset),
            trained_on=config.vessels[0] if borrows else "",
            models={"segmenters/judge": "The judge"} if test_set is data.probes else {},
        )

    further = {each.name: metric_measures(plan, each) for each in further_sets(plan)}
    each_kind = further.pop(data.degradations.name, []) if data.degradations else []
    kinds = data.degradations.parts if data.degradations else []
    return Layout(
        preset=config.preset,
        training=images(data.main).model_copy(update={"folder": training_images(plan)}),
        test_sets={each.name: images(each) for each in test_sets(plan)},
        measures=main_measures(plan),
        further=further,
        by_degradation=[each.model_copy(update={"part": kind}) for kind in kinds for each in each_kind],
        rows=rows,
        setting=config.ablation.setting if config.ablation and ablation else "",
        ablation=ablation,
    )


def table_files(layout: Layout) -> list[str]:
    """Those that a user may name as Snakemake's target."""
    names = [f"{table}.{form}" for table in (*layout.table_names, *layout.own) for form in FORMS]
    names += [
        "comparisons.csv",
        "references.bib",
        *(["degradations.csv"] if layout.by_degradation else []),
        PROVENANCE,
    ]
    return [f"tables/{name}" for name in names]
