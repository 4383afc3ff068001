from provenbench.sweep.jobs import run_job, tabulate

run_job(tabulate)
