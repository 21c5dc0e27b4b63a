"""Choosing the entries of references.bib: those of all that a run's tables rest on."""

from fundusbench.planning.plan import Plan
from fundusbench.planning.workload import test_sets
from fundusbench.plugins.discovery import Plugin
from fundusbench.report.layout import Layout
from fundusbench.report.references import Reference
from fundusbench.util.paths import PACKAGE
from fundusbench.util.validation import read_yaml, validate

CATALOGUE = PACKAGE / "planning/references.yaml"


def references_of(plan: Plan, layout: Layout) -> dict[str, Reference]:
    """The config's entry wins over a plug-in's own, and that over ours."""
    known = validate(dict[str, Reference], read_yaml(CATALOGUE), str(CATALOGUE))
    methods = {row.method: plan.methods[row.method] for row in layout.all_rows if not row.packed}
    plugins = [each for each in methods.values() if isinstance(each, Plugin)]
    measurements = [*plan.metrics, *plan.tasks]
    names = ["fundusbench", *methods, *(each.name for each in plugins)]
    for pack in plan.packs:
        makers = pack.contents.makers
        names += [makers[row.method].plugin if row.method in makers else row.method for row in pack.rows]
        known = pack.contents.layout.references | known

    cited = {each.name: Reference(note=each.meta.citation) for each in plugins if each.meta.citation}
    own = {each.name: each.meta.reference for each in (*plugins, *measurements) if each.meta.reference}
    known = cited | known | own | plan.config.references
    names += [each.dataset for each in test_sets(plan) if not plan.data.is_synthetic(each.dataset)]
    names += ["degradation", *(each.name.removesuffix("_fov") for each in measurements)]
    names += [getattr(each.meta, "features", None) or "" for each in measurements]
    return {name: known[name] for name in names if name in known}
