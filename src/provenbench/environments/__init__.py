"""Pinned environments: their definitions and locks, and the runtimes that build and enter them."""
