# Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
BUILD_INPUTS := pyproject.toml constraints.txt src/face4d/networks/manifest.py
# Some containers set it, and then every process would compile its modules afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test lint pytest test-slow test-slurm test-gpu bench constraints

demo: install
	$(BIN)/face4d demo

install: $(VENV)/.installed

# Side by side, since neither keeps two cores busy all the time.
test: $(VENV)/.test
	$(MAKE) --no-print-directory -j 2 lint pytest

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: $(VENV)/.test
	$(BIN)/pytest -m slow -n 2 --dist loadfile

test-slurm: $(VENV)/.test
	$(BIN)/pytest -m slurm

test-gpu: $(VENV)/.test
	$(BIN)/pytest -m gpu

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/speed.py $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --group test --universal \
		--upgrade --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test: $(BUILD_INPUTS) | $(BIN)/uv
	$(INSTALL) --editable '.[deep,realsense,video]' --group test
	touch $@

$(VENV)/.bench: $(BUILD_INPUTS) | $(BIN)/uv
	$(INSTALL) --editable . --group bench
	touch $@
