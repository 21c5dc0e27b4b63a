"""Enhancing each test set, and measuring the results."""

jobs = session.jobs("runs/{run}/enhanced/{test_set}")


rule enhance:
    """Save a method's outputs on one test set as 8-bit images."""
    input:
        images=jobs.input("images"),  # the test set, at the method's size
        model=jobs.input("model"),  # if the method is trained
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        run=f"(?!{session.external_runs}/)[^/]+",
    priority: by_seed
    threads: THREADS
    resources:
        **needs("enhance", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage("enhance", "images", "model")


jobs = session.jobs("runs/{run}/{scores}")


rule score:
    """Compare each output with its original, by every metric."""
    input:
        enhanced=jobs.input("enhanced"),
        images=jobs.input("images"),
        pretrained=jobs.input("pretrained"),  # for metrics such as LPIPS
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        scores=r"scores(\.[^/]+)?",  # a further test set adds its name
    priority: by_seed
    threads: THREADS
    resources:
        **needs("score", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage("score", "enhanced", "images", "pretrained")


jobs = session.jobs("runs/{run}/tasks/{task}.{test_set}")


rule evaluate:
    """Run one task, such as downstream segmentation."""
    input:
        enhanced=RESULTS / "runs/{run}/enhanced/{test_set}",
        images=jobs.input("images"),
        manifest=jobs.input("manifest"),
        judge=jobs.input("judge"),
        training_enhanced=jobs.input("training_enhanced"),  # for a vessel set that is for testing only
        training_images=jobs.input("training_images"),
        training_manifest=jobs.input("training_manifest"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        task=r"\w+",
    priority: by_seed
    threads: THREADS
    resources:
        **needs("evaluate", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage(
            "evaluate", "enhanced", "images", "manifest", "judge",
            "training_enhanced", "training_images", "training_manifest",
        )
