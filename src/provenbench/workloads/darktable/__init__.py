"""Times `darktable-cli` as it exports a raw image, on the CPU or through OpenCL."""
