from provenbench.sweep.jobs import dataset, run_job

run_job(dataset)
