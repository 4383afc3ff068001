# The twelve named shapes, head to head. About 15 minutes on two cores; for one target alone,
# `provenbench run --target gpu`.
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
      shape:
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
      precision: [fp32]  # fp64 works too
      implementation: [builtin, clblast, numpy]
