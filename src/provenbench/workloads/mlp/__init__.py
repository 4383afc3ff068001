"""Trains 784 → 128 ReLU → 10 on Fashion-MNIST, with AdamW and batches of 64."""
