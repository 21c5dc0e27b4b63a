"""Tables, figures and the report."""


rule tables:
    """Tables 1 and 2 and the smaller ones, with intervals and paired tests."""
    input:
        inputs("tables"),
    output:
        outputs("tables"),
    params:
        order=order("tables"),
    resources:
        **needs(gigabytes=4, minutes=30),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH


rule write_report:
    """The paper's figures from our results, and one page with everything."""
    input:
        inputs("figures"),
    output:
        outputs("report"),
    params:
        order=order("figures"),
    resources:
        **needs(gigabytes=8, minutes=30),
    conda:
        ENVIRONMENT
    shell:
        LAUNCH
