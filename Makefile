PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo bytecode quick test exhaustive fuzz bench generated lint clean

demo: $(VENV)/.has-examples
	$(BIN)/python examples/digits.py

# Many tests start a process. If Python is told to write no bytecode, each would compile it anew.
bytecode: $(VENV)/.has-test
	$(BIN)/python -m compileall -q unified ops gradients tests

# Each worker has one core, so LAPACK's own threads would only wait for each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal

quick: bytecode
	$(PYTEST) -m "not slow and not exhaustive"

test: bytecode
	$(PYTEST) -m "not exhaustive"

exhaustive: bytecode
	$(PYTEST) -m exhaustive

# So many random programs, different on every run.
PROGRAMS ?= 20000
fuzz: bytecode
	FUZZ_PROGRAMS=$(PROGRAMS) $(PYTEST) tests/fuzz

# For instance: make bench OPTIONS="--only mixture --peers jax"
bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/run.py $(OPTIONS)

generated: $(VENV)/.has-test
	$(BIN)/python tools/write_reference.py
	$(BIN)/python tools/write_coverage.py
	$(BIN)/python tools/write_fixture.py

# mypy cannot follow ops/ and gradients/ into the package, so it reads a tree of links.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed/unified
	ln -s $(abspath $(wildcard unified/*) ops gradients) build/typed/unified
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p unified

clean:
	rm -rf build dist *.egg-info $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
