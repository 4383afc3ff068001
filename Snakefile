from snakemake.utils import min_version

min_version("9.27")


include: "rules/sweep.smk"
include: "rules/environments.smk"
include: "rules/measure.smk"
include: "rules/report.smk"
include: "rules/publish.smk"


rule all:
    default_target: True
    input:
        sweep.everything,


onstart:
    sweep.start()


onsuccess:
    sweep.finish()


onerror:
    sweep.fail()
