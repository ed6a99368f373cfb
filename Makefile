PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/.runtime
	$(BIN)/python -m core.cli $(ARGS)

# Once on each device that the machine has.
test: .venv/.development
	devices=$$($(BIN)/python -m tests.devices) && for device in $$devices; do \
	  DEFENSELAB_DEVICE=$$device $(BIN)/pytest $(ARGS) || exit; done

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# OpenBLAS must be left to pick its own kernel, or the NumPy baselines are slower than they could be.
bench: .venv/.development
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt | $(BIN)/python
	$(BIN)/pip install -r $<
	touch $@

.venv/.development: requirements-dev.txt .venv/.runtime
	$(BIN)/pip install -r $<
	touch $@
