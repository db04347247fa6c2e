# The version in .python-version, if it is installed.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: demo test test-slow test-oldest lint gpu-check ui

demo: .venv/.installed
	$(BIN)/mlflow run . -e demo --env-manager local

test: .venv/.installed-for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile -m 'not slow'

test-slow: .venv/.installed-for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

# Both sets of tests, on the oldest release of each library that pyproject.toml allows.
test-oldest:
	.ci/oldest .venv/oldest
	PATH="$(CURDIR)/.venv/oldest/bin:$$PATH" pytest -q -n 2 --dist loadfile

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It installs nothing, since a GPU host may have no network. It uses .venv if there is one.
gpu-check:
	PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) benchmarks/gpu_check.py

ui: .venv/.installed
	$(BIN)/mlflow ui --backend-store-uri sqlite:///mlflow.db

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[test]'
	touch $@ .venv/.installed
