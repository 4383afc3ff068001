"""darktable's export of a raw image, by its own command, on the CPU or through OpenCL."""
