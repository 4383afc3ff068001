from provenbench.sweep.jobs import build, run_job

run_job(build)
