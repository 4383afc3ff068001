rule environment:
    """Builds a target's environment from its lock, unless the user's cache has it."""
    input:
        STARTED,
    output:
        STAMPS + "/environment/{target}.stamp",
    log:
        "results/logs/environment/{target}.log",
    priority: 2
    shell:
        "{PYTHON} {SCRIPTS}/build.py {output:q} {log:q} {wildcards.target:q} --"


rule probe:
    """Finds the target's device, and the facts that its keys depend on."""
    input:
        sweep.probe_inputs,
    output:
        STAMPS + "/probe/{target}.stamp",
    log:
        "results/logs/probe/{target}.log",
    priority: 1
    shell:
        "{PYTHON} {SCRIPTS}/probe.py {output:q} {log:q} {wildcards.target:q} -- {input:q}"
