"""Observes which files a process and its descendants run, load, read and write."""
