rule target_table:
    """One target alone."""
    input:
        sweep.target_table_inputs,
    output:
        "results/targets/{target}.csv",
    log:
        "results/logs/table/{target}.log",
    shell:
        "{PYTHON} {SCRIPTS}/tabulate.py {output:q} {log:q} {wildcards.target:q} --"


rule summary:
    input:
        sweep.summary_inputs,
    output:
        "results/summary.csv",
    log:
        "results/logs/summary.log",
    shell:
        "{PYTHON} {SCRIPTS}/tabulate.py {output:q} {log:q} --"


rule figures:
    input:
        STARTED,
        rules.summary.output,
    output:
        STAMPS + "/figures.stamp",
    log:
        "results/logs/figures.log",
    shell:
        "{PYTHON} {SCRIPTS}/draw.py {output:q} {log:q} --"
