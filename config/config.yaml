targets:
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  cpu-pocl-6:
    environment: pocl-6
    device: {platform: Portable, type: cpu}
  gpu:
    environment: host  # this machine's own drivers
    device: {type: gpu}  # with several GPUs, add `name` or `pci`: see `provenbench devices`
    optional: true

workloads:
  matmul:
    uses: gemm
    axes:
      shape: [square-512, nlp-ffn-up]
      implementation: [builtin, clblast, numpy]
  ceilings:
    uses: probes
    axes:
      probe: [fp32, launch-latency]
    protocol: {processes: 6, seconds: 0.1}

protocol:
  processes: {min: 6, max: 10}
