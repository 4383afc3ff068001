targets:
  cpu:
    environment: pocl-7-scipy  # envs/pocl-7-scipy.yaml; after a change, run `provenbench lock`
    device: {platform: Portable, type: cpu}

workloads:
  blur:
    uses: workloads/blur.py
    axes:
      size: [1024]
      radius: [1, 3]
