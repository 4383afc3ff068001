from provenbench.sweep.jobs import run_job, tune

run_job(tune)
