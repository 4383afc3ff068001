# Snakemake reads this by itself.
keep-going: true
rerun-incomplete: true
scheduler: greedy
# What is out of date follows from the records' keys, not from Snakemake's metadata.
rerun-triggers: [mtime]
# The sweep holds a lock of its own, which a killed run cannot leave stale.
nolock: true
quiet: [host]
