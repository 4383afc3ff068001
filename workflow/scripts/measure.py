from provenbench.sweep.jobs import measure, run_job

run_job(measure)
