"""A study's config, and the cases that it asks for."""
