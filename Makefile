PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench

demo: .venv/installed
	$(BIN)/slidewin detect examples/astronaut.jpg --draw demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Ultralytics brings its own OpenCV, which would overwrite the one that the other tests compare with.
.venv-torch/installed: pyproject.toml
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet --editable '.[hf,geo,video]' hypothesis pycocotools pytest sahi supervision ultralytics
	touch $@

test-all: test .venv-torch/installed
	.venv-torch/bin/pytest tests/test_interchange.py tests/test_convolutional.py tests/test_networks.py
	.venv-torch/bin/pytest tests/test_docs.py -k convolutional

# lsnms pins an old Numba, and runs with ours.
bench: .venv/installed .venv-torch/installed
	$(BIN)/python -m pip install --quiet --no-deps lsnms
	$(BIN)/python benchmarks/run.py $(ONLY)
