"""Pretrained weights, segmenters and methods."""


rule fetch:
    """Fill the cache of pretrained weights. Compute nodes may be offline, so this runs here."""
    input:
        inputs("pretrained/{name}"),
    output:
        directory(RESULTS / "pretrained/{name}"),
    params:
        order=order("pretrained/{name}"),
    localrule: True
    priority: 4
    resources:
        **needs(gigabytes=2, minutes=60),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule segmenter:
    """Train S_N, or the audit's judge."""
    input:
        inputs("segmenters/{name}"),
    output:
        directory(RESULTS / "segmenters/{name}"),
    params:
        order=order("segmenters/{name}"),
    priority: 3
    threads: THREADS
    resources:
        **needs(gigabytes=8, minutes=240, gpu=True),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule trunk:
    """Train the first phase, which several runs share."""
    input:
        inputs("runs/{run}/trunk"),
    output:
        directory(RESULTS / "runs/{run}/trunk"),
    params:
        order=order("runs/{run}/trunk"),
    priority: 2
    threads: THREADS
    resources:
        **needs(gigabytes=16, minutes=TRAINING_MINUTES, gpu=True),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule train:
    """Train one method with one seed."""
    input:
        inputs("runs/{run}/model"),
    output:
        directory(RESULTS / "runs/{run}/model"),
    params:
        order=order("runs/{run}/model"),
    priority: 1
    threads: THREADS
    resources:
        **needs(gigabytes=16, minutes=TRAINING_MINUTES, gpu=True),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH
