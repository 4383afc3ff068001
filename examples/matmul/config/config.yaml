# The twelve named shapes, head to head. About 7 minutes on two cores; for one target alone,
# `provenbench run --target gpu`. `clblast-tuned` is skipped until `provenbench tune` has run.
targets:
  cpu-pocl-7:
    environment: pocl-7  # has CLBlast 1.5.2. With Docker or Apptainer, pocl-7-clblast has 1.6.3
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
      precision: [fp32]  # or fp64, tf32, fp16, bf16
      implementation: [builtin, clblast, clblast-tuned, cublas, vulkan, numpy]

protocol: {processes: 6, seconds: 0.1}
