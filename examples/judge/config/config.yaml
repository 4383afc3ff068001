# Candidates for a problem in KernelBench's form. With no study:
#   provenbench judge problems/softmax.py candidates/*.py
targets:
  cpu: {environment: pytorch-cpu}
  gpu: {environment: host, device: {type: gpu}, optional: true}   # needs PyTorch with CUDA

workloads:
  softmax:
    uses: torch-model
    problem: problems/softmax.py
    set: {batch_size: 256}
    targets: [cpu]
    axes: {candidate: [reference, candidates/in_place.py]}
  softmax-kernels:
    uses: torch-model
    problem: problems/softmax.py
    targets: [gpu]
    axes: {candidate: [reference, compiled, candidates/with_triton.py, candidates/with_cuda.py]}
