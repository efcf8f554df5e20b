PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test bounds lint kafka faults soak bench dashboards wheel

demo: .venv/installed
	$(BIN)/driftline demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist worksteal

bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n 2 --dist worksteal tests/learners tests/engine tests/features

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/installed-dev
	$(BIN)/python -m tests.kafka.broker

faults: .venv/installed-dev
	$(BIN)/pytest -m long -s tests/faults

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.endurance

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(DATA)

dashboards: .venv/installed-dev
	$(BIN)/python -m grafana.build

wheel: .venv/installed
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Driftline needs Python 3.11 or later. Name one: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the test tools"
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed
