PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
# A file's tests share fixtures, so they stay on one runner. tests/tiers.py orders the files.
BY_FILE := --dist loadfile --no-loadscope-reorder

.PHONY: sweep test test-system test-gpu lint

sweep: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

# Needs no root, and writes only to the checkout, the user's cache and a temporary folder.
test: .venv/installed-dev
	$(BIN)/pytest -n 2 $(BY_FILE) -m 'not system and not gpu' $(ARGS)

# Three runners keep two cores busy while the cluster's tests wait for the scheduler.
test-system: .venv/installed-torch
	tests/system-packages
	$(BIN)/pytest -n 3 $(BY_FILE) -m 'system and not gpu' $(ARGS)

# CuPy's package is named for the CUDA version, so install the one for your driver first.
test-gpu: .venv/installed-torch
	$(BIN)/pytest -m gpu $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow/Snakefile rules

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	tests/install dev
	touch $@ .venv/installed

.venv/installed-torch: pyproject.toml | $(BIN)/python
	tests/install dev,torch,jax
	touch $@ .venv/installed-dev .venv/installed
