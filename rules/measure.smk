rule measure:
    """Measures a workload's missing cases on a target.

    Records are no rule's output, since Snakemake deletes those before a rerun.
    """
    input:
        rules.probe.output,
        sweep.data_inputs,
    output:
        ".snakemake/provenbench/measure/{target}/{workload}.stamp",
    log:
        "results/logs/measure/{target}/{workload}.log",
    threads: sweep.timed_threads
    resources:
        **sweep.node,
    params:
        script=outline.script("measure"),
    shell:
        "{params.script:q} {output:q} {log:q} "
        "{wildcards.target:q} {wildcards.workload:q} -- {input:q}"


rule tune:
    """Searches every tunable case's parameters. The next sweep measures the winners."""
    input:
        stamps.STARTED,
    output:
        ".snakemake/provenbench/tune.stamp",
    log:
        "results/logs/tune.log",
    localrule: True
    threads: 100_000
    params:
        script=outline.script("tune"),
    shell:
        "{params.script:q} {output:q} {log:q} --"
