# Each target does its own set-up, in .venv. It needs Python 3.11 or newer, gcc and g++.
PYTHON ?= python3
PYTEST_FLAGS ?=
FUZZ_FLAGS ?=
BIN := .venv/bin

.PHONY: demo test-quick test test-real lint benchmark fuzz clean

# Builds two broken samples and their healthy twins, and checks them.
demo: .venv/installed
	$(BIN)/python -m sample_libs hidden-symbol lost-rpath

# The tests that need only Python. With no PATH, one that reaches for a compiler fails.
test-quick: .venv/installed-quick
	PATH=/nonexistent $(BIN)/pytest --no-skips @tests/quick.txt $(PYTEST_FLAGS)

# A test that needs an absent system program skips and names it.
test: .venv/installed-test
	$(BIN)/pytest -n auto -rfEs $(PYTEST_FLAGS)

# The tests on real packages. They download environments into $GPUPROBE_ENVS, or else
# ~/.cache/gpuprobe-envs, which takes about 15 GB.
test-real: .venv/installed-test
	$(BIN)/pytest -n auto -rfEs -m real $(PYTEST_FLAGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.images

# Ten minutes for each parser, or as in FUZZ_FLAGS='elf --seconds 60'.
fuzz: .venv/installed-test .venv/installed-fuzz
	$(BIN)/python -m fuzz $(FUZZ_FLAGS)

clean:
	rm -rf .venv build dist .*_cache .hypothesis

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
