# For a study whose targets have a `slurm` key. It needs `pip install 'provenbench[slurm]'`.
executor: slurm
jobs: 100
# These two suit a cluster with or without an accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
latency-wait: 90
# A node that goes down costs a job, and no finished case: the second try goes on from there.
retries: 1
# The rest is as in profiles/default.
keep-going: true
rerun-incomplete: true
scheduler: greedy
rerun-triggers: [mtime]
nolock: true
quiet: [host]
