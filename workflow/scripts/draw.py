from provenbench.sweep.jobs import draw, run_job

run_job(draw)
