from provenbench.sweep.jobs import probe, run_job

run_job(probe)
