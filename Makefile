PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile
# They drive Dagster, or run many whole commands.
END_TO_END := tests/test_docs.py tests/orchestration $(addprefix tests/operations/test_,backfills.py full_disk.py kills.py)

# Without bytecode, every process of a test or benchmark would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-end-to-end lint bench

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "depthstore needs Python 3.11 or later; set PYTHON.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/depthstore demo

test: $(INSTALLED)
	$(PYTEST) $(addprefix --ignore ,$(END_TO_END))

test-end-to-end: $(INSTALLED)
	$(PYTEST) $(END_TO_END)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks
