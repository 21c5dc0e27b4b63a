"""Enhancing the held-out images, and measuring the results."""


rule enhance:
    """Save a method's outputs as 8-bit images."""
    input:
        inputs("runs/{run}/enhanced"),
    output:
        directory(RESULTS / "runs/{run}/enhanced"),
    params:
        order=order("runs/{run}/enhanced"),
    wildcard_constraints:
        run=f"(?!{session.external_runs}/)[^/]+",
    threads: THREADS
    resources:
        **needs(gigabytes=8, minutes=120, gpu=True),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule score:
    """Compare each output with its original, by every metric."""
    input:
        inputs("runs/{run}/scores"),
    output:
        directory(RESULTS / "runs/{run}/scores"),
    params:
        order=order("runs/{run}/scores"),
    threads: THREADS
    resources:
        **needs(gigabytes=8, minutes=120, gpu=session.uses_torch("runs/{run}/scores")),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule evaluate:
    """Run one task, such as downstream segmentation."""
    input:
        inputs("runs/{run}/tasks/{name}"),
    output:
        directory(RESULTS / "runs/{run}/tasks/{name}"),
    params:
        order=order("runs/{run}/tasks/{name}"),
    threads: THREADS
    resources:
        **needs(gigabytes=8, minutes=240, gpu=session.uses_torch("runs/{run}/tasks/{name}")),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH
