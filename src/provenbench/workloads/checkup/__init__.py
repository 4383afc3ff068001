"""Checks that a device computes exactly under load, and measures how fast it does so."""
