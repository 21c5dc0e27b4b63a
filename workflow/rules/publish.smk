"""Packs, tables, figures and the report."""

jobs = session.jobs("packs/{name}/results")


rule unpack:
    """Check that a pack was tested on the same images, and take out its scores."""
    input:
        images=jobs.input("images"),
        manifests=jobs.input("manifests"),  # of test sets that its models must not have seen
        judge=jobs.input("judge"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    priority: 4
    threads: THREADS
    resources:
        **needs("unpack"),
    conda:
        ENVIRONMENT
    shell:
        stage("unpack", "images", "manifests", "judge")


jobs = session.jobs("packs/{name}/weights.{run}")


rule unpack_weights:
    """Take one model out of a pack."""
    input:
        unpacked=RESULTS / "packs/{name}/results",
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    resources:
        **needs("unpack_weights"),
    conda:
        ENVIRONMENT
    shell:
        stage("unpack_weights", "unpacked")


jobs = session.jobs("tables")


rule tables:
    """Tables 1 and 2 and the smaller ones, with intervals and paired tests."""
    input:
        scores=jobs.input("scores"),
        tasks=jobs.input("tasks"),
        images=jobs.input("images"),
        packs=jobs.input("packs"),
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
        stage("tables", "scores", "tasks", "images", "packs", folder="{RESULTS:q}/tables")


jobs = session.jobs("figures")


rule write_report:
    """The paper's figures from our results, and one page with everything."""
    input:
        scores=jobs.input("scores"),
        tasks=jobs.input("tasks"),
        images=jobs.input("images"),
        packs=jobs.input("packs"),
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
            "report", "scores", "tasks", "images", "packs", "enhanced", "models", "segmenter",
            folder="{RESULTS:q}/figures",
        )
