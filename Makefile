PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PACKAGES := . $(wildcard packages/*)
TEST_TOOLS := datasets hypothesis markdown-it-py mypy pandas playwright pytest ruff scikit-learn scipy types-defusedxml types-tqdm

.PHONY: demo test lint test-install reference benchmark en

demo: .venv/installed
	$(BIN)/fact demo

test: lint
	$(BIN)/pytest -q

lint: .venv/installed-test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-install: .venv/installed-test-tools
	$(BIN)/pytest -q -m install

reference: .venv/installed
	$(BIN)/python tools/command_reference.py > docs/commands.md

benchmark: .venv/installed
	$(INSTALL) ctranslate2
	$(BIN)/python tools/benchmarks/models.py $(ARGS)

en: .venv/installed
	PYTHONPATH=tools/benchmarks $(BIN)/python tools/distillation/distil.py $(ARGS)

.venv/installed: Makefile constraints.txt $(PACKAGES:%=%/pyproject.toml)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) $(PACKAGES:%=--editable %) --editable 'packages/fact-eval[ask]'
	touch $@

.venv/installed-test-tools: .venv/installed
	$(INSTALL) $(TEST_TOOLS)
	touch $@
