# Other people's published results as evidence, beside a few of our own. About 2 minutes on two
# cores. Then open results/report.html, or run `provenbench diagnose`.
targets:
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}

workloads:
  matmul:
    uses: gemm
    axes:
      shape: [square-512, square-1024, nlp-qkv]
      implementation: [builtin, numpy]

imports:
  - file: tables/matmul.csv
    target: iris-xe
    device: Intel Iris Xe (Tiger Lake GT2)
    driver: Vulkan 1.4
    credit: >-
      the OA project. FP32 A·Bᵀ through its public operation, checked there against a CPU
      reference; synchronised wall time with allocation and submission. It gives no date.
  - file: tables/mlp.csv
    target: rtx-5090-laptop
    device: NVIDIA RTX 5090 Laptop GPU
    driver: 595.58.03
    date: 2026-06-03
    credit: >-
      the OA project, v0.6.35. Fashion-MNIST, 784→128→10, batch 64, AdamW. The step counts differ,
      so accuracy shows convergence and ranks nothing. Two rows came from older harnesses.
  - file: tables/onednn.csv
    target: apple-m2
    device: Apple M2
    driver: oneDNN 2.7
    date: 2022-09-28
    credit: >-
      OpenBenchmarking.org result 2209289-NE-ONEDNNAPP07 (the date is read from that id), by the
      Phoronix Test Suite 10.8.4. Means of three runs of one system.

carry_forward:
  - {target: iris-xe, case: "shape=square-512,*"}
  - {target: iris-xe, case: "shape=square-1024,*"}
  - {target: iris-xe, case: "shape=nlp-qkv,*"}
  - {target: rtx-5090-laptop, case: "implementation=CUDA fused,*"}
  - {target: rtx-5090-laptop, case: "implementation=PyTorch CUDA,*"}

publication:
  title: Published matrix, MLP and oneDNN results, beside this machine
