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

# An environment that an older Python made is replaced.
.venv/.python-3.15:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("DefenseLab needs Python 3.15, and \
	$(PYTHON) is %d.%d. Name a newer one, as in: make run PYTHON=python3.15" % sys.version_info[:2])'
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.runtime: requirements.txt pyproject.toml | .venv/.python-3.15
	$(BIN)/pip install --only-binary :all: --editable .
	touch $@

.venv/.development: requirements-dev.txt .venv/.runtime
	$(BIN)/pip install --only-binary :all: -r $<
	touch $@
