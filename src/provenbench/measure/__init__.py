"""The measuring engine, and the commands that are built on the engine."""

TUNING_BUDGET_S = 120.0
