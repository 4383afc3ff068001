rule bundle:
    """Run the sweep, and pack the study and its evidence as one file."""
    input:
        sweep.trigger,
        sweep.tables_and_page,
        figures,
        sweep.conclusion,
    output:
        "results/bundle.zip",
    log:
        "results/logs/bundle.log",
    localrule: True
    params:
        script=script("bundle"),
    shell:
        RUN_SCRIPT
