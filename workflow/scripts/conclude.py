from provenbench.sweep.jobs import conclude, run_job

run_job(conclude)
