# benchmarks/noisy.py commits this folder, and varies the file `percent` from commit to commit.
targets:
  cpu: {environment: host}
  pocl: {environment: pocl-7, runtime: prefix, device: {type: cpu}}

workloads:
  command:
    targets: [cpu]
    build:
      ref: "{commit}"
      command: [sh, -c, "cc -O2 -DPERCENT=$(cat percent) sort.c -o sort"]
    command: "{build}/sort"
    check: {stdout: sorted}
    axes: {commit: HEAD}
  numpy:
    targets: [cpu]
    uses: workloads.py:Softmax
    build: {ref: "{commit}"}
    axes: {commit: HEAD}
  opencl:
    targets: [pocl]
    uses: workloads.py:Blur
    build: {ref: "{commit}"}
    axes: {commit: HEAD}
