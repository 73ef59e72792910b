PYTHON ?= python3
NEWEST_PYTHON ?= python3.12
BIN := .venv/bin
MAIN_TESTS := annotate cli_evaluate cli_select experiments export formats impute probes second_round stored_runs
MAIN_FILES := $(addprefix tests/test_,$(addsuffix .py,$(MAIN_TESTS)))
TEST_TOOLS := biopython jsonschema pytest pytest-xdist

.PHONY: demo install test test-cuda test-installed test-lowest test-newest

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

# Every method and command on the GPU, compared with the CPU. The torch that pip installs must support CUDA.
test-cuda: install
	$(BIN)/pytest -k cuda
	$(BIN)/python benchmarks/gpu.py

# The rest are for a release. They run the main commands with other versions, and outside the checkout.
test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable . $(TEST_TOOLS)
	.venv-newest/bin/pytest --numprocesses 2 $(MAIN_FILES)

test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable .
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest $(TEST_TOOLS)
	.venv-lowest/bin/pytest --numprocesses 2 -W default $(MAIN_FILES)

test-installed:
	PYTHON=$(PYTHON) tests/installed.sh
