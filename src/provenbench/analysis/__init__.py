"""Statistics of the records: a frame of samples, its summary, comparisons and diagnoses."""
