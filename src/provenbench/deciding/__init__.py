"""Measures sides in pairs until a question is settled: `compare --measure` and `bisect`."""
