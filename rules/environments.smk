rule environment:
    """Builds a target's environment from its lock, unless the user's cache has it."""
    input:
        stamps.STARTED,
    output:
        ".snakemake/provenbench/environment/{target}.stamp",
    log:
        "results/logs/environment/{target}.log",
    priority: 2
    params:
        script=outline.script("build"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.target:q} --"


rule probe:
    """Finds the target's device, and the facts that its keys depend on."""
    input:
        sweep.probe_inputs,
    output:
        ".snakemake/provenbench/probe/{target}.stamp",
    log:
        "results/logs/probe/{target}.log",
    priority: 1
    params:
        script=outline.script("probe"),
    shell:
        "{params.script:q} {output:q} {log:q} {wildcards.target:q} -- {input:q}"
