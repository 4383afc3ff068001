"""The sweep: what the Snakemake rules ask for, and what their jobs do."""
