PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: demo test lint ui

demo: .venv/.installed
	$(BIN)/mlflow run . -e demo --env-manager local

test: .venv/.installed-for-tests
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
