PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-slow lint

demo: $(VENV)/.core
	$(VENV)/bin/envharness demo

test: $(VENV)/.dev
	$(VENV)/bin/pytest --quiet --numprocesses auto --dist loadfile

test-slow: $(VENV)/.everything
	$(VENV)/bin/pytest --quiet --numprocesses 2 --dist loadfile -m 'slow and not exhaustive'

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable '.[dev]'
	touch $@

$(VENV)/.everything: $(VENV)/.dev
	$(PIP) torch==2.13.0
	$(PIP) --editable '.[dev,alfworld,embeddings,ray,swebench,spreadsheetbench,officeqa]' 'transformers[serving]'
	touch $@
