rule environment:
    """Builds a target's environment from its lock, unless the user's cache has it."""
    input:
        stamps.STARTED,
    output:
        ".snakemake/provenbench/environment/{target}.stamp",
    log:
        "results/logs/environment/{target}.log",
    priority: 2
    localrule: True
    params:
        script=outline.script("build"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.target:q} --"


rule dataset:
    """Fetches a data set into the user's cache, unless that has it with its hashes."""
    input:
        stamps.STARTED,
    output:
        ".snakemake/provenbench/dataset/{dataset}.stamp",
    log:
        "results/logs/dataset/{dataset}.log",
    priority: 2
    localrule: True
    params:
        script=outline.script("dataset"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.dataset:q} --"


rule probe:
    """Finds the target's device, and the facts that its keys depend on."""
    input:
        sweep.probe_inputs,
    output:
        ".snakemake/provenbench/probe/{target}.stamp",
    log:
        "results/logs/probe/{target}.log",
    priority: 1
    resources:
        **sweep.node,
    params:
        script=outline.script("probe"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.target:q} -- {input:q}"
