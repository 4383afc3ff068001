from provenbench.sweep.jobs import bundle, run_job

run_job(bundle)
