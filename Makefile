PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: sweep test lint

sweep: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

# Three runners keep two cores busy while the cluster's tests wait for the scheduler.
test: .venv/installed-dev
	tests/system-packages
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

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
	touch $@ .venv/installed
