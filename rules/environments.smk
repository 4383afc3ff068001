rule environment:
    """Build a target's environment from its lock, unless the user's cache has it."""
    input:
        sweep.trigger,
    output:
        touch(workfiles.ENVIRONMENT_DONE),
    log:
        "results/logs/environment/{target}.log",
    priority: 2
    localrule: True
    params:
        script=script("environment"),
    shell:
        RUN_SCRIPT


rule dataset:
    """Fetch a data set into the user's cache, unless that has it with its hashes."""
    input:
        sweep.trigger,
    output:
        touch(workfiles.DATASET_DONE),
    log:
        "results/logs/dataset/{dataset}.log",
    priority: 2
    localrule: True
    params:
        script=script("dataset"),
    shell:
        RUN_SCRIPT


rule probe:
    """Find the target's device, and the facts that its keys depend on."""
    input:
        sweep.trigger,
        sweep.environment,
    output:
        touch(workfiles.PROBE_DONE),
    log:
        "results/logs/probe/{target}.log",
    priority: 1
    resources:
        **sweep.node,
    params:
        script=script("probe"),
    shell:
        RUN_SCRIPT
