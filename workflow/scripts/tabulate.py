from provenbench.sweep.jobs import tabulate, run_job

run_job(tabulate)
