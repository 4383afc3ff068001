from snakemake.utils import min_version

min_version("9.27")


include: "rules/sweep.smk"
include: "rules/environments.smk"
include: "rules/measure.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        sweep.everything,
    localrule: True
    shell:
        # Snakemake calls `onsuccess` only if some job ran.
        ":"


onsuccess:
    sweep.finish()
