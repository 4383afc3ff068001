# Snakemake reads this by itself.
keep-going: true
rerun-incomplete: true
scheduler: greedy
# The jobs that a sweep needs differ from one to the next, which must not count as a change.
rerun-triggers: [mtime]
# The sweep holds a lock of its own, which a killed run cannot leave stale.
nolock: true
quiet: [host]
