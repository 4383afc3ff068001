"""Ratios between results, with their intervals and verdicts."""
