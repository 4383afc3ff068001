# One CPU under several OpenCL drivers. Afterwards: `provenbench compare pocl-6 pocl-7`.
#
# This is the quick form: about 4 minutes on two cores, most of it building the images.
# For the full form: `provenbench run --configfile config/full.yaml`.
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
      shape: [nlp-ffn-up, 256x256x256]
      precision: [fp32, fp64]
  ceilings:
    uses: probes
    axes:
      probe: [fp32, fp64, launch-latency]

protocol: {processes: 3, seconds: 0.05}
