# provenbench run --configfile config/full.yaml
#
# Allow an hour on two cores, most of it for Rusticl and CLBlast.
targets:
  pocl-5: {environment: pocl-5, device: {platform: Portable}}
  pocl-6: {environment: pocl-6, device: {platform: Portable}}
  pocl-7: {environment: pocl-7, device: {platform: Portable}}
  rusticl: {environment: rusticl, device: {platform: rusticl}}  # needs Docker or Apptainer
  # Intel's runtime is proprietary. To accept its licence and add it, remove the #:
  # intel: {environment: intel-cpu, device: {platform: Intel}}

workloads:
  matmul:
    uses: gemm
    axes:
      shape: [square-512, square-1024, tall-skinny, gemv-decode, nlp-ffn-up, alm-qkv]
      precision: [fp32, fp64]
      implementation: [builtin, clblast]
  ceilings:
    uses: probes
    axes:
      probe: [fp32, fp64, int-multiply, global-bandwidth, local-bandwidth, launch-latency]

protocol: {processes: 6, timeout: 900}
