PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Without bytecode, every process of a test or benchmark would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "depthstore needs Python 3.11 or later; set PYTHON.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/depthstore demo

test: $(INSTALLED)
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks
