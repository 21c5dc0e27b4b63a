"""Pretrained weights, segmenters and methods. A job whose model is in results/models only copies it."""

jobs = session.jobs("pretrained/{name}")


rule fetch:
    """Fill the cache of pretrained weights. Compute nodes may be offline, so this runs here."""
    input:
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    localrule: True
    priority: 4
    resources:
        **needs("fetch"),
    conda:
        ENVIRONMENT
    shell:
        stage("fetch")


jobs = session.jobs("segmenters/{name}")


rule segmenter:
    """Train S_N, or the audit's judge."""
    input:
        data=jobs.input("data"),  # its examples, from the first vessel set
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    priority: 3
    threads: THREADS
    resources:
        **needs("segmenter", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage("segmenter", "data")


jobs = session.jobs("runs/{run}/{phase}")


rule train:
    """Train one method with one seed, or the first phase that several of its runs share."""
    input:
        data=jobs.input("data"),  # the training set, at the method's size
        real=jobs.input("real"),  # real poor photographs, if it trains on any
        segmenter=jobs.input("segmenter"),  # S_N, if the method uses it
        pretrained=jobs.input("pretrained"),
        first_phase=jobs.input("first_phase"),  # if it has one
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        run=f"(?!{session.external_runs}/)[^/]+",
        phase="model|first_phase",
    # Within a seed, what is trained is measured before the next training starts.
    priority: lambda wildcards: by_seed(wildcards) - (1 if wildcards.phase == "first_phase" else 2)
    threads: THREADS
    resources:
        **needs("train", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage("train", "data", "real", "segmenter", "pretrained", "first_phase")
