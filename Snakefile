from snakemake.utils import min_version

from provenbench.sweep import workfiles
from provenbench.sweep.rule_inputs import Sweep

min_version("9.27")

# provenbench reads the config itself, since Snakemake's reader turns 3.10 into 3.1.
sweep = Sweep(workflow, config, logger)
script = sweep.script
RUN_SCRIPT = "{params.script:q} {log:q} -- {input:q} -- {output:q}"


wildcard_constraints:
    target="[^/]+",
    workload="[^/]+",
    dataset="[^/]+",
    figure="[^/]+",


include: "rules/environments.smk"
include: "rules/measure.smk"
include: "rules/report.smk"
include: "rules/publish.smk"


rule all:
    default_target: True
    input:
        sweep.tables_and_page,
        figures,
        sweep.conclusion,


onstart:
    sweep.start()


onsuccess:
    sweep.finish()


onerror:
    sweep.fail()
