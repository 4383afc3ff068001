"""`torch-model`: candidates for a problem in KernelBench's form."""
