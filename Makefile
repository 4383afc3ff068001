PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: sweep test test-system lint

sweep: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

# Needs no root, and writes only to the checkout, the user's cache and a temporary folder.
test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not system' $(ARGS)

# Three runners keep two cores busy while the cluster's tests wait for the scheduler.
test-system: .venv/installed-dev
	tests/system-packages
	$(BIN)/pytest -n 3 --dist loadfile -m system $(ARGS)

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
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q src  # the tests start thousands of processes that import it
	touch $@ .venv/installed
