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


jobs = session.jobs("{owner}/features/{network}.{test_set}")


rule features:
    """Describe real photographs by a pretrained network: a run's outputs, or the good ones to compare with."""
    input:
        images=jobs.input("images"),
        enhanced=jobs.input("enhanced"),
        pretrained=jobs.input("pretrained"),
        outdated=jobs.outdated,
    output:
        directory(jobs.folder),
    log:
        jobs.log,
    wildcard_constraints:
        owner="(runs|data)/[^/]+",
        network=r"\w+",
    threads: THREADS
    resources:
        **needs("features", gpu=jobs.uses_gpu),
    conda:
        ENVIRONMENT
    shell:
        stage("features", "images", "enhanced", "pretrained")


jobs = session.jobs("runs/{run}/tasks/{task}.{test_set}")


rule evaluate:
    """Run one task, such as downstream segmentation."""
    input:
        enhanced=RESULTS / "runs/{run}/enhanced/{test_set}",
        images=jobs.input("images"),
        manifest=jobs.input("manifest"),
        judge=jobs.input("judge"),
        pretrained=jobs.input("pretrained"),
        witness=jobs.input("witness"),  # for real photographs: the second of each eye,
        features=jobs.input("features"),
        reference=jobs.input("reference"),  # and good ones of other patients
        reference_features=jobs.input("reference_features"),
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
            "evaluate", "enhanced", "images", "manifest", "judge", "pretrained",
            "witness", "features", "reference", "reference_features",
            "training_enhanced", "training_images", "training_manifest",
        )
