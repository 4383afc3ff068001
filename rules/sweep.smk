from provenbench.sweep import outline, stamps

# The config is read by provenbench, not by `configfile`, which would turn 3.10 into 3.1.
sweep = outline.begin(workflow)


wildcard_constraints:
    target="[^/]+",
    workload="[^/]+",
    dataset="[^/]+",


rule verdict:
    """Snakemake calls `onsuccess`, which prints the table, only if some job ran."""
    input:
        sweep.verdict_inputs,
    output:
        ".snakemake/provenbench/verdict",
    log:
        "results/logs/verdict.log",
    localrule: True
    params:
        script=sweep.verdict_script,
    shell:
        "{params.script:q} {output:q} {log:q} -- && touch {output:q} {log:q}"
