# Shapes outside the named twelve, most of them odd. None was used to fit the choice of routes.
targets:
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  gpu:
    environment: host
    device: {type: gpu}
    optional: true

workloads:
  matmul:
    uses: gemm
    axes:
      shape: [1x3001x5003, 333x47x59, 640x896x704, 777x555x999, 1901x1303x1100, 2900x97x1500, 96x80x20000]
      implementation: [builtin, clblast, cublas, numpy]

protocol: {processes: 6, seconds: 0.1}
