usage:
  mandatory-flags:
    desc: >-
      Install the provenbench package beside Snakemake. It builds its own pinned environments, so
      no deployment method is needed.
    flags: ""
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true
