rule target_evidence:
    """List which records are current for one target."""
    input:
        sweep.target_measurements,
    output:
        workfiles.TARGET_EVIDENCE,
    log:
        "results/logs/evidence/{target}.log",
    localrule: True
    params:
        script=script("evidence"),
    shell:
        RUN_SCRIPT


rule evidence:
    """List which records are in today's tables, on every target."""
    input:
        sweep.measurements,
    output:
        workfiles.EVIDENCE,
    log:
        "results/logs/evidence.log",
    priority: 1
    localrule: True
    params:
        script=script("evidence"),
    shell:
        RUN_SCRIPT


rule target_table:
    """Aggregate one target's records into its table."""
    input:
        rules.target_evidence.output,
    output:
        "results/targets/{target}.csv",
    log:
        "results/logs/table/{target}.log",
    localrule: True
    params:
        script=script("target_table"),
    shell:
        RUN_SCRIPT


checkpoint summary:
    """Aggregate today's records into the summary, and decide which figures it makes."""
    input:
        rules.evidence.output,
    output:
        report("results/summary.csv", caption="../workflow/report/summary.rst", category="Tables"),
        workfiles.FIGURE_LIST,
    log:
        "results/logs/summary.log",
    priority: 1
    localrule: True
    params:
        script=script("summary"),
    shell:
        RUN_SCRIPT


def figures(wildcards):
    return sweep.figures(checkpoints.summary)


def chart_data(wildcards):
    return sweep.chart_data(checkpoints.summary, wildcards.figure)


rule figure:
    """Draw one chart."""
    input:
        chart_data,
    output:
        report(
            "results/figures/{figure}.png",
            caption="../workflow/report/figure.rst",
            category="Figures",
        ),
        "results/figures/{figure}.svg",
    log:
        "results/logs/figures/{figure}.log",
    priority: 1
    localrule: True
    params:
        script=script("figure"),
        caption=sweep.caption,
    shell:
        RUN_SCRIPT


rule figure_pdf:
    """Draw one chart as a PDF."""
    input:
        chart_data,
    output:
        "results/figures/{figure}.pdf",
    log:
        "results/logs/figures/{figure}.pdf.log",
    localrule: True
    params:
        script=script("figure_pdf"),
    shell:
        RUN_SCRIPT


rule report_page:
    """Write the report as one offline page."""
    input:
        rules.evidence.output,
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    params:
        script=script("report"),
    shell:
        RUN_SCRIPT


rule report_documents:
    """Write the report as Markdown, and its figures as one PDF."""
    input:
        rules.evidence.output,
    output:
        "results/report.md",
        "results/report.pdf",
    log:
        "results/logs/documents.log",
    localrule: True
    params:
        script=script("documents"),
    shell:
        RUN_SCRIPT


rule conclude:
    """Print the table, and fail if a case failed.

    `onsuccess` does that where it can, and this job then only makes sure that it is called. A
    module has no `onsuccess`.
    """
    input:
        sweep.trigger,
        sweep.tables_and_page,
        figures,
    output:
        touch(workfiles.CONCLUDE_DONE),
    log:
        "results/logs/conclude.log",
    localrule: True
    params:
        script=script("conclude"),
    shell:
        'test -n "${{PROVENBENCH_HAS_HANDLERS:-}}" || {params.script:q} {log:q} -- --'
