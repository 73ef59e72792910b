PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install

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
