"""Methods that are a command, or a folder of outputs.

A command's environment lacks our libraries, so Snakemake's own Python starts it.
"""

jobs = session.jobs("export/{exported}")


rule export_images:
    """Write a test set, or the training set, as PNG files."""
    input:
        images=jobs.input("images"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        exported="(inputs|masks)/[^/]+|paired|unpaired",
    threads: THREADS
    resources:
        **needs("export"),
    conda:
        ENVIRONMENT
    shell:
        stage("export", "images")


jobs = session.jobs("runs/{run}/model")


rule train_by_command:
    """Train by the method's own command, in its own environment."""
    input:
        data=jobs.input("data"),  # the exported training set
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        run=session.external_runs,
    priority: by_seed
    threads: THREADS
    resources:
        **needs("command", gpu=jobs.uses_gpu),
    conda:
        lambda wildcards: session.environment_of(wildcards.run)
    shell:
        stage("command", "data", python="$FUNDUSBENCH_HOST")


jobs = session.jobs("runs/{run}/command_output/{test_set}")


rule enhance_by_command:
    """Enhance one test set in the same way."""
    input:
        images=RESULTS / "export/inputs/{test_set}",
        masks=jobs.input("masks"),  # if the command asks for them
        model=jobs.input("model"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    priority: by_seed
    threads: THREADS
    resources:
        **needs("command", gpu=jobs.uses_gpu),
    conda:
        lambda wildcards: session.environment_of(wildcards.run)
    shell:
        stage("command", "images", "masks", "model", python="$FUNDUSBENCH_HOST")


jobs = session.jobs("runs/{run}/enhanced/{test_set}")


rule collect:
    """Check its outputs, and store them like any other method's."""
    input:
        images=jobs.input("images"),
        made=jobs.input("made"),  # the command's outputs, unless the user gives a folder
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        run=session.external_runs,
    priority: by_seed
    threads: THREADS
    resources:
        **needs("collect"),
    conda:
        ENVIRONMENT
    shell:
        stage("collect", "images", "made")
