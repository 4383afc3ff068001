# provenbench run --configfile config/full.yaml
#
# Every point of every suite: 1,149 in each precision and library. Each takes about a second in
# each process on a GPU, so allow a day for it all; on two CPU cores, allow several. Keep the
# suites and precisions that you need. An interrupted sweep goes on where it stopped.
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
    axes:
      suite:
        - axpy
        - axpybatched
        - gemv
        - gemm
        - gemm_small
        - gemmbatched
        - gemmstridedbatched
        - symm
        - syrk
        - summary
      precision: [fp16, fp32, fp64, complex64, complex128]
      implementation: [clblast, numpy, cublas, clblas]

protocol: {processes: 6, seconds: 0.05, timeout: 1800}
