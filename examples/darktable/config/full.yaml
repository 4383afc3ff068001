# provenbench run --configfile config/full.yaml
#
# 24 megapixels. On two cores the heavy history takes minutes for each export through OpenCL, so
# allow some hours; on a GPU, minutes. For a card in a container, see docs/environments.md.
targets:
  pocl:
    environment: darktable-pocl
    device: {type: cpu}
  rusticl:
    environment: darktable-rusticl
    device: {platform: rusticl}
  gpu:
    environment: host  # with darktable installed
    device: {type: gpu}
    optional: true

workloads:
  export:
    uses: darktable
    axes:
      image: [small, large]
      history: [light, heavy]
      path: [cpu, opencl]

protocol: {processes: 6, timeout: 3600}
