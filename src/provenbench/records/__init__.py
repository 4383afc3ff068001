"""The versioned record, its append-only store, and which records are current."""
