from provenbench.sweep.jobs import report, run_job

run_job(report)
