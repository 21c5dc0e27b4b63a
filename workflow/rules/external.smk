"""Methods that are a command, or a folder of outputs."""


rule export_images:
    """Write images as PNG files."""
    input:
        inputs("export/{name}"),
    output:
        directory(RESULTS / "export/{name}"),
    params:
        order=order("export/{name}"),
    threads: THREADS
    resources:
        **needs(gigabytes=4, minutes=60),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule command:
    """Train or enhance by the method's own command, in its own environment."""
    input:
        inputs("runs/{run}/command_{name}"),
    output:
        directory(RESULTS / "runs/{run}/command_{name}"),
    params:
        order=order("runs/{run}/command_{name}"),
    threads: THREADS
    resources:
        **needs(gigabytes=16, minutes=TRAINING_MINUTES, gpu=True),
    conda:
        lambda wildcards: session.environment_of(wildcards.run)
    shell:
        LAUNCH_FROM_HOST


rule collect:
    """Check its outputs, and store them like any other method's."""
    input:
        inputs("runs/{run}/enhanced"),
    output:
        directory(RESULTS / "runs/{run}/enhanced"),
    params:
        order=order("runs/{run}/enhanced"),
    wildcard_constraints:
        run=session.external_runs,
    threads: THREADS
    resources:
        **needs(gigabytes=4, minutes=60),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH
