"""Tables, figures and the report."""

jobs = session.jobs("tables")


rule tables:
    """Tables 1 and 2 and the smaller ones, with intervals and paired tests."""
    input:
        scores=jobs.input("scores"),
        tasks=jobs.input("tasks"),
        images=jobs.input("images"),
        outdated=jobs.outdated,
    output:
        session.outputs("tables"),
    log:
        jobs.log,
    resources:
        **needs("tables"),
    conda:
        ENVIRONMENT
    shell:
        stage("tables", "scores", "tasks", "images", folder="{RESULTS:q}/tables")


jobs = session.jobs("figures")


rule write_report:
    """The paper's figures from our results, and one page with everything."""
    input:
        scores=jobs.input("scores"),
        tasks=jobs.input("tasks"),
        images=jobs.input("images"),
        enhanced=jobs.input("enhanced"),
        models=jobs.input("models"),
        segmenter=jobs.input("segmenter"),
        outdated=jobs.outdated,
    output:
        session.outputs("report"),
    log:
        jobs.log,
    resources:
        **needs("report"),
    conda:
        ENVIRONMENT
    shell:
        stage(
            "report", "scores", "tasks", "images", "enhanced", "models", "segmenter",
            folder="{RESULTS:q}/figures",
        )
