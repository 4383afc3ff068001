# Five epochs of Fashion-MNIST, from the same weights and batches, in every implementation that
# each target has. About 2 minutes on two cores. The data set is fetched once.
targets:
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  lavapipe:
    environment: lavapipe
    device: {platform: Vulkan}
  gpu:
    environment: host
    device: {type: gpu}
    optional: true

workloads:
  mlp:  # the headline: like precision with like
    uses: mlp
    targets: [cpu-pocl-7, gpu]
    axes:
      implementation: [builtin, numpy, vulkan, cublas, pytorch, pytorch-graph]
  mixed:
    uses: mlp
    targets: [gpu]
    axes:
      precision: [tf32, bf16, fp16]
      implementation: [builtin, vulkan, cublas, pytorch-graph]
    protocol: {processes: 3}
  software-vulkan:
    uses: mlp
    targets: [lavapipe]
    axes: {implementation: [vulkan]}
    protocol: {processes: 3}

protocol: {processes: 6}

# Shown apart as historical evidence, and in no ratio.
imports:
  - file: tables/mlp.csv
    workload: published
    target: rtx-5090-laptop
    device: NVIDIA RTX 5090 Laptop GPU
    driver: 595.58.03
    date: 2026-06-03
    credit: >-
      the OA project, v0.6.35. The step counts differ, so accuracy shows convergence and ranks
      nothing. Two rows came from older harnesses.
