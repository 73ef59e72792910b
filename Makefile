PYTHON ?= python3
NEWEST_PYTHON ?= python3.12
BIN := .venv/bin
MAIN_TESTS := annotate cli_evaluate cli_select experiments export formats impute second_round stored_runs

.PHONY: demo test test-newest install

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/genepanel example --out demo --force
	$(BIN)/genepanel select demo/pbmc68k_reduced.h5ad --k 20 --labels lineage --out demo/run --force

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Before a release: the main commands, with no version pinned.
test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable . jsonschema pytest pytest-xdist
	.venv-newest/bin/pytest --numprocesses 2 $(addprefix tests/test_,$(addsuffix .py,$(MAIN_TESTS)))
