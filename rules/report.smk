rule target_table:
    """One target alone."""
    input:
        sweep.target_table_inputs,
    output:
        "results/targets/{target}.csv",
    log:
        "results/logs/table/{target}.log",
    localrule: True
    params:
        script=outline.script("tabulate"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.target:q} --"


rule summary:
    input:
        sweep.summary_inputs,
    output:
        "results/summary.csv",
    log:
        "results/logs/summary.log",
    localrule: True
    params:
        script=outline.script("tabulate"),
    shell:
        "{params.script:q} {output:q} {log:q} --"


rule figures:
    input:
        stamps.STARTED,
        sweep.summary_inputs,
    output:
        ".snakemake/provenbench/figures.stamp",
    log:
        "results/logs/figures.log",
    priority: 1  # the slowest of these, so the others run beside it
    localrule: True
    params:
        script=outline.script("draw"),
    shell:
        "{params.script:q} {output:q} {log:q} --"


rule report_page:
    input:
        sweep.report_inputs,
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    params:
        script=outline.script("report"),
    shell:
        "{params.script:q} {output:q} {log:q} --"
