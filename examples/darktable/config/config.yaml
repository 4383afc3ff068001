# darktable's export, on its own CPU code and through two OpenCL drivers. It needs Docker or
# Apptainer. The sweep ends with status 1, as it should: on Rusticl 22.3 darktable reports success
# and exports a black image, so that row is `wrong`.
#
# This is the quick form: about 6 minutes on two cores, most of it building the images and
# darktable's kernels. For the full form: `provenbench run --configfile config/full.yaml`.
targets:
  pocl:
    environment: darktable-pocl
    device: {type: cpu}
  rusticl:
    environment: darktable-rusticl
    device: {platform: rusticl}

workloads:
  export:
    uses: darktable
    axes:
      image: [tiny]  # or small, large, 3000x2000, or a raw file of this study
      history: [light, heavy]  # or an XMP file
      path: [cpu, opencl]

protocol: {processes: 3, timeout: 900}
