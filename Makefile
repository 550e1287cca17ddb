PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
EXTRAS = dev,agentdojo,alfworld,embeddings,gepa,ray,swebench,spreadsheetbench,officeqa,miniwob,webshop,mcp,openai-agents,trl
APART_TESTS = test-verl test-webarena test-inspect
QUICK = --quiet --numprocesses auto --dist loadfile
SKIPPED = $(VENV)/skipped-tests.txt
SLOW = --quiet --durations 10 -m 'slow and not exhaustive'
wheel_TESTS = tests/test_install.py
webarena_TESTS = tests/bridges/test_webarena.py
inspect_TESTS = tests/traces/test_inspect.py
verl_TESTS = tests/adapters/test_verl.py 'tests/release/test_program.py::test_the_trainers_keep_their_names[verl]'
SITE = -c 'import site; print(site.getsitepackages()[0])'

# Compiling a module at its first import takes minutes less than compiling all that is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-wheel test-skipped test-slow $(APART_TESTS) lint

demo: $(VENV)/.core
	$(VENV)/bin/envharness demo

test: $(VENV)/.dev
	$(VENV)/bin/pytest $(QUICK) --doctest-ignore-import-errors --write-skipped=$(SKIPPED)

# It needs no extra, so CI runs it on the core that is free while pip installs them.
test-wheel: $(VENV)/.dev
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(VENV)/bin/pytest $(SLOW) $(wheel_TESTS)

# The quick tests that the last `make test` skipped, now with every extra.
test-skipped: $(VENV)/.spacy-model
	$(VENV)/bin/pytest $(QUICK) @$(SKIPPED)

test-slow: $(VENV)/.spacy-model $(VENV)/openenv/.installed
	ENVHARNESS_TEST_OPENENV_PYTHON=$(abspath $(VENV))/openenv/bin/python \
		$(VENV)/bin/pytest $(SLOW) --numprocesses 2 --dist loadfile $(addprefix --ignore=,$(wheel_TESTS) $(inspect_TESTS) $(webarena_TESTS) $(firstword $(verl_TESTS)))
	$(MAKE) --jobs 2 --output-sync $(APART_TESTS)

$(APART_TESTS): test-%: $(VENV)/%/.installed
	MONTY_BIN=$(abspath $(VENV))/bin/monty PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(VENV)/$*/bin/python -m pytest $(SLOW) $($*_TESTS)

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
	$(PIP) --editable '.[$(EXTRAS)]' 'transformers[serving]'
	touch $@

# PyPI does not have it.
$(VENV)/.spacy-model: $(VENV)/.everything
	rm -rf $(VENV)/conda
	micromamba create --quiet --yes --no-deps --prefix $(abspath $(VENV))/conda --channel conda-forge spacy-model-en_core_web_sm=3.8
	cp -r $(VENV)/conda/en_core_web_sm* "$$($(VENV)/bin/python $(SITE))"
	touch $@

# Each holds only what conflicts with the main environment, and finds the rest there.
$(VENV)/%/.installed: tests/requirements/%.txt $(VENV)/.everything
	$(PYTHON) -m venv --clear --without-pip $(@D)
	echo "import site; site.addsitedir('$$($(VENV)/bin/python $(SITE))')" > "$$($(@D)/bin/python $(SITE))/main.pth"
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --requirement $<
	touch $@
