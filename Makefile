PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint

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
test-all: test
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet --editable '.[hf]' hypothesis pycocotools pytest supervision ultralytics
	.venv-torch/bin/pytest tests/test_interchange.py tests/test_convolutional.py tests/test_networks.py
