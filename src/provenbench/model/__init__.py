"""The types that all stages share. They need only the standard library."""
