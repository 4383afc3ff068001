"""The measuring engine, and the commands that are built on the engine."""
