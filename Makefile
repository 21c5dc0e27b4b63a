PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-gpu test-cluster lint

demo: .venv/installed
	$(BIN)/snakemake --cores all --config preset=demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2

# Without a GPU it simulates one, which needs g++.
test-gpu: .venv/installed
	$(BIN)/pytest -m gpu -n 2 tests/test_gpu.py

# Needs root, conda, and Debian's slurm-wlm, munge and iproute2.
test-cluster: .venv/installed
	$(BIN)/pytest -m cluster

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[test]"
	touch $@
