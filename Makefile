PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
# pip would compile on one core, and the packages' own tests too.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
COMPILE := $(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib src || true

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
	$(INSTALL) .
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(COMPILE)
	touch $@ .venv/installed
