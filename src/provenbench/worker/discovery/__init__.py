"""Finds the devices, software and files that a measurement uses."""
