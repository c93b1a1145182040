# Each target sets up what it needs in .venv. Python 3.11 or newer is the only requirement,
# but for `lint`, which checks the labelling page with Node 20 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lowest peers

demo: .venv/.package
	$(BIN)/houghforest demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm run --silent lint

# The demo and the format tests, on the lowest version of each dependency.
lowest: .venv/.dev
	.ci/lowest

# What the speed benchmark compares with.
peers: .venv/.peers

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	touch $@

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.dev .venv/.peers: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --group $*
	touch $@
