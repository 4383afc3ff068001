targets:
  cpu:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  gpu:
    environment: host
    device: {type: gpu}
    optional: true

workloads:
  gpu:
    uses: gemm
    targets: gpu
    axes:
      shape: &named [square-512, square-1024, square-2048, tall-skinny, short-wide, gemv-decode,
        nlp-qkv, nlp-ffn-up, nlp-ffn-down, alm-qkv, alm-ffn-up, alm-ffn-down]
      implementation: [builtin, cublas, clblast, clblast-tuned]
  gpu-others:
    uses: gemm
    targets: gpu
    axes:
      shape: &others [1x3001x5003, 333x47x59, 640x896x704, 777x555x999, 1901x1303x1100, 2900x97x1500,
        96x80x20000]
      implementation: [builtin, cublas, clblast]
  cpu:
    uses: gemm
    targets: cpu
    axes: {shape: *named, implementation: [builtin, numpy, clblast]}
  cpu-others:
    uses: gemm
    targets: cpu
    axes: {shape: *others, implementation: [builtin, numpy, clblast]}

protocol: {processes: 6, seconds: 0.1}
