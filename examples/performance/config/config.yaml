# The sweep behind the manual's figures for `gemm`, `mlp` and `probes`. The zips beside this
# folder hold its results: `provenbench verify h200.zip`. About 20 minutes with `--target gpu`, and 35
# for the other targets on two cores.
publication:
  title: provenbench's built-in GEMM and training step, beside their comparators
  authors: [The provenbench project]
  license: MIT

targets:
  gpu:
    environment: host
    device: {type: gpu}
    optional: true
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  lavapipe:
    environment: lavapipe
    device: {platform: Vulkan}

workloads:
  headline:
    uses: gemm
    targets: [gpu]
    axes: {shape: [4096x4096x4096], precision: [fp32], implementation: [builtin, builtin-fma, cublas]}
  large:
    uses: gemm
    targets: [gpu]
    axes: {implementation: [builtin, cublas]}
    cases:
      - {shape: 8192x8192x8192, precision: fp32}
      - {shape: 3001x2999x2053, precision: fp32}
      - {shape: 2311x5003x1777, precision: fp32}
      - {shape: 4096x4096x4096, precision: fp16}
      - {shape: 8192x8192x8192, precision: fp16}
      - {shape: 4096x4096x4096, precision: bf16}
      - {shape: 8192x8192x8192, precision: bf16}
      - {shape: 4096x4096x4096, precision: tf32}
      - {shape: 4096x4096x4096, precision: fp64}
  named:
    uses: gemm
    targets: [gpu]
    axes:
      shape: &named
        - square-512
        - square-1024
        - square-2048
        - tall-skinny
        - short-wide
        - gemv-decode
        - nlp-qkv
        - nlp-ffn-up
        - nlp-ffn-down
        - alm-qkv
        - alm-ffn-up
        - alm-ffn-down
      implementation: [builtin, cublas, vulkan]
    protocol: {processes: {min: 6, max: 7}}  # their wall times are the host's, and would take all 15
  mlp:
    uses: mlp
    targets: [gpu]
    axes: {implementation: [builtin, cublas, pytorch-graph, vulkan]}
  ceilings:
    uses: probes
    targets: [gpu, cpu-pocl-7]
    axes:
      probe: [fp32, fp64, matrix-fp16, matrix-bf16, matrix-tf32, matrix-fp64, global-bandwidth, launch-latency]

  cpu-named:
    uses: gemm
    targets: [cpu-pocl-7]
    axes: {shape: *named, implementation: [builtin, numpy, clblast]}
  cpu-odd:
    uses: gemm
    targets: [cpu-pocl-7]
    axes:
      shape: [1x3001x5003, 333x47x59, 640x896x704, 777x555x999, 1901x1303x1100, 2900x97x1500, 96x80x20000]
      implementation: [builtin, numpy]
  cpu-mlp:
    uses: mlp
    targets: [cpu-pocl-7]
    axes: {implementation: [builtin, numpy]}
  software-gemm:
    uses: gemm
    targets: [lavapipe]
    axes: {shape: [square-512], implementation: [vulkan]}
  software-mlp:
    uses: mlp
    targets: [lavapipe]
    axes: {implementation: [vulkan]}
