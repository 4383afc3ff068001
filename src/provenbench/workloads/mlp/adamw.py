"""The optimiser's settings, which are PyTorch's defaults."""

RATE, BETA1, BETA2, EPSILON, DECAY = 1e-3, 0.9, 0.999, 1e-8, 0.01
