"""From photographs to image sets."""

jobs = session.jobs("data/synthetic")


rule synthesise:
    """Draw the demo's retinas."""
    input:
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    resources:
        **needs("synthesise"),
    conda:
        ENVIRONMENT
    shell:
        stage("synthesise")


jobs = session.jobs("data/{dataset}/manifest")


rule prepare:
    """Check the photographs, and split them by patient."""
    input:
        drawn=jobs.input("drawn"),  # the demo's retinas
        trained_on=jobs.input("trained_on"),  # the manifests that a test set must not overlap
        first_vessels=jobs.input("first_vessels"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    threads: THREADS
    resources:
        **needs("prepare"),
    conda:
        ENVIRONMENT
    shell:
        stage("prepare", "drawn", "trained_on", "first_vessels")


jobs = session.jobs("data/{dataset}/{pool}/{size}px")


rule training_set:
    """Crop, degrade and shrink the photographs that are for training, validation or comparison."""
    input:
        manifest=RESULTS / "data/{dataset}/manifest",
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        pool="training|poor_training|reference",
    threads: THREADS
    resources:
        **needs("degrade"),
    conda:
        ENVIRONMENT
    shell:
        stage("degrade", "manifest")


jobs = session.jobs("data/{test_set}/{size}px")


rule test_set:
    """The same for one test set."""
    input:
        manifest=jobs.input("manifest"),  # of the data set that it takes its photographs from
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        test_set="(?!probes/)[^/]+",
    threads: THREADS
    resources:
        **needs("degrade"),
    conda:
        ENVIRONMENT
    shell:
        stage("degrade", "manifest")


jobs = session.jobs("data/{test_set}/registration")


rule register:
    """Lay a second photograph of the same eye over each poor one, and list the eyes where that fails."""
    input:
        manifest=jobs.input("manifest"),
        images=jobs.input("images"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    threads: THREADS
    resources:
        **needs("register"),
    conda:
        ENVIRONMENT
    shell:
        stage("register", "manifest", "images")


jobs = session.jobs("data/probes/{size}px")


rule probe:
    """Make the audit's altered photographs."""
    input:
        manifest=jobs.input("manifest"),
        judge=RESULTS / "segmenters/judge",
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    threads: THREADS
    resources:
        **needs("probe"),
    conda:
        ENVIRONMENT
    shell:
        stage("probe", "manifest", "judge")


jobs = session.jobs("data/{dataset}/{name}_examples")


rule augment:
    """Recolour and degrade labelled photographs, for a segmenter to learn from."""
    input:
        manifest=RESULTS / "data/{dataset}/manifest",
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    resources:
        **needs("augment"),
    conda:
        ENVIRONMENT
    shell:
        stage("augment", "manifest")
