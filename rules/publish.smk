rule bundle:
    """The sweep, then its evidence as one file."""
    input:
        stamps.STARTED,
        sweep.everything,
    output:
        "results/bundle.zip",
    log:
        "results/logs/bundle.log",
    localrule: True
    params:
        script=outline.script("bundle"),
    shell:
        "{params.script:q} {output:q} {log:q} --"
