"""From photographs to degraded image sets."""


rule synthesise:
    """Draw the demo's retinas."""
    input:
        inputs("data/synthetic"),
    output:
        directory(RESULTS / "data/synthetic"),
    params:
        order=order("data/synthetic"),
    resources:
        **needs(gigabytes=2, minutes=30),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule prepare:
    """Check the photographs, and split them by patient."""
    input:
        inputs("data/{name}/manifest"),
    output:
        directory(RESULTS / "data/{name}/manifest"),
    params:
        order=order("data/{name}/manifest"),
    threads: THREADS
    resources:
        **needs(gigabytes=4, minutes=120),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule degrade:
    """Crop, degrade and shrink them."""
    input:
        inputs("data/{name}/{size}px"),
    output:
        directory(RESULTS / "data/{name}/{size}px"),
    params:
        order=order("data/{name}/{size}px"),
    wildcard_constraints:
        name="(?!probes/)[^/]+",
    threads: THREADS
    resources:
        **needs(gigabytes=4, minutes=120),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule probe:
    """Make the audit's altered photographs."""
    input:
        inputs("data/probes/{size}px"),
    output:
        directory(RESULTS / "data/probes/{size}px"),
    params:
        order=order("data/probes/{size}px"),
    threads: THREADS
    resources:
        **needs(gigabytes=4, minutes=60),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH
