"""What `judge`, `bench` and Python workloads all need of PyTorch. These modules import it."""
