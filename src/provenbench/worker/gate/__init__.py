"""The correctness gate: checks the answer of every call before its time is kept."""
