# CLBlast's ten suites, checked, beside the CPU's BLAS and cuBLAS. Each gets a PDF in
# results/figures. For one suite with no config: `provenbench blas gemm --device H100`.
#
# This is the quick form, the smallest points of each panel: about 3 minutes on two cores, much
# of it CLBlast compiling. For the full form: `provenbench run --configfile config/full.yaml`.
targets:
  cpu-pocl-7:
    environment: pocl-7-clblast  # CLBlast 1.6.3. Without Docker or Apptainer: pocl-7, with 1.5.2
    device: {platform: Portable, type: cpu}
  gpu:
    environment: host  # with CLBlast installed
    device: {type: gpu}
    optional: true

workloads:
  blas:
    uses: blas
    cases:
      - {suite: axpy, points: 2, max_n: 1100000}
      - {suite: axpybatched, points: 2, max_n: 20000}
      - {suite: gemv, points: 2, max_n: 600}
      - {suite: gemm, points: 2, max_n: 300}
      - {suite: gemm_small, points: 4}
      - {suite: gemmbatched, points: 2}
      - {suite: gemmstridedbatched, points: 2}
      - {suite: symm, points: 2, max_n: 300}
      - {suite: syrk, points: 2, max_n: 300}
      - {suite: summary, points: 2}
    axes:
      implementation: [clblast, numpy, cublas]

protocol: {processes: 3, seconds: 0.02}
