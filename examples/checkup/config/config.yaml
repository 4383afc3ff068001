# Checks each target for 60 seconds. `provenbench diagnose` then names the faulty and the slow.
targets:
  cpu:
    environment: pocl-7
    device: {type: cpu}
  gpu:
    environment: host
    device: {type: gpu}
    optional: true
    # On a cluster, this makes a target of each node:
    # slurm: {partition: gpu, gpus: 1, node: "gpu[01-16]"}

workloads:
  checkup:
    uses: checkup
    protocol: {seconds: 60}
