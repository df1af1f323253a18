# Each target first builds skgrowth into .venv, if its sources have changed. Needs Python 3.11+ and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := pyproject.toml setup.py $(wildcard skgrowth/*/*.pyx skgrowth/*/*.px[di] skgrowth/*/*.h)

.PHONY: demo test lint doc

demo: $(VENV)/built
	$(BIN)/python examples/search_bilirubin.py

test: $(VENV)/has-test $(VENV)/with-bayes
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(COMPILED))
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

doc: $(VENV)/has-doc
	rm -rf doc/api doc/gallery build/html
	$(BIN)/python -m sphinx --fail-on-warning --fresh-env --doctree-dir build/doctrees doc build/html

$(VENV)/built: $(COMPILED)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	@echo "Installing and compiling skgrowth; this takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[plot]"
	touch $@

$(VENV)/has-%: $(VENV)/built
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# The packages of an extra, without building skgrowth again.
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["$*"], sep="\n")' >$@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@
