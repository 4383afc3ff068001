"""`torch-model` judges candidates for a problem in KernelBench's form."""
