"""Other tools' result files: a reader for each tool, and the writers in `export`."""
