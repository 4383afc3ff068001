targets:
  cpu:
    environment: pocl-7
    device: {platform: Portable, type: cpu}

workloads:
  matmul:
    uses: gemm
    axes:
      shape: [square-512, nlp-ffn-up]
      implementation: [builtin, numpy]
  hash:
    command: [python, -c, "import hashlib; print(hashlib.sha256(bytes(2**26)).hexdigest())"]
    check: {stdout: ^3b6a07d0d404fab4e23b6d34bc6696a6a312dd92821332385e5af7c01c421351}
