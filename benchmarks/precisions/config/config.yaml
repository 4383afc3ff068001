# Each precision beside cuBLAS; GEMV on data larger than the cache, beside the bandwidth probe.
targets:
  gpu:
    environment: host
    device: {type: gpu}

workloads:
  precisions:
    uses: gemm
    axes:
      shape: [square-2048]
      precision: [fp64, tf32, fp16, bf16]
      implementation: [builtin, cublas]
  gemv:
    uses: gemm
    axes:
      shape: [1x16384x4096]
      implementation: [builtin, cublas]
  ceilings:
    uses: probes
    axes: {probe: [fp32, fp64, int-multiply, global-bandwidth, launch-latency]}

protocol: {processes: 6, seconds: 0.1}
