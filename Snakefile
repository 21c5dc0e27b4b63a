"""fundusbench: degrade fundus photographs, train every method, score them and fill in the tables."""

import runpy

runpy.run_path(f"{workflow.basedir}/workflow/launch.py")  # finds the package


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/external.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/publish.smk"


rule all:
    """The tables and the report or, in a sweep, the candidates' validation scores."""
    default_target: True
    localrule: True
    input:
        tables=rules.tables.output,
        report=rules.write_report.output,
        swept=session.swept,


rule setup:
    """All that needs the network: pretrained weights and, with --use-conda, the environments."""
    localrule: True
    input:
        session.outputs("fetch"),
        [RESULTS / ".environments" / name for name in ENVIRONMENTS],


rule models:
    """Every trained method, with no look at the test images."""
    localrule: True
    input:
        session.outputs("train", "/model"),


rule export:
    """The images to be enhanced, as PNG files for a method that runs elsewhere."""
    localrule: True
    input:
        session.exported_inputs,
