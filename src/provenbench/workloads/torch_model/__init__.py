"""`torch-model` judges candidates on problems of KernelBench, SOL-ExecBench or FlashInfer-Bench."""
