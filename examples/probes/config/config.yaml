# Every probe, and a few products to put under the roofline. About 4 minutes on two cores.
targets:
  cpu-pocl-7:
    environment: pocl-7
    device: {platform: Portable, type: cpu}
  gpu:
    environment: host
    device: {type: gpu}
    optional: true

workloads:
  ceilings:
    uses: probes
    axes:
      probe:
        - fp32
        - fp64
        - fp16
        - matrix-fp16
        - matrix-bf16
        - matrix-tf32
        - matrix-fp64
        - int-multiply
        - int-divide
        - int-divide-constant
        - int-modulo
        - int-modulo-constant
        - int-modulo-rewritten
        - special-precise
        - special-native
        - global-bandwidth
        - local-bandwidth
        - host-to-device
        - device-to-host
        - launch-latency
  matmul:
    uses: gemm
    axes:
      shape: [square-1024, nlp-qkv, 1x8192x8192]

protocol: {processes: 6}
