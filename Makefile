PYTHON ?= python3
BIN := .venv/bin
WORKLOAD ?= products
export DGLBACKEND := pytorch
QUICK_TESTS := -q -m 'not slow and not services'
# The ignored tests import packages that only .venv has.
PEER_TESTS := -m interop -rfE --ignore tests/services --ignore tests/importer/test_joining.py \
	--ignore tests/dataset/test_fingerprints.py --ignore tests/cli/test_flags.py \
	--ignore tests/features/test_containers.py --ignore tests/features/test_tables.py \
	--ignore tests/features/test_changed_files.py --ignore tests/importer/test_import_tables.py

.PHONY: demo test test-quick lint docs test-lowest test-peers test-services test-wheel bench bench-remote bench-disk clean

demo: .venv/.installed
	$(BIN)/graphfeed demo

test: .venv/.test-installed
	$(BIN)/pytest

test-quick: .venv/.test-installed
	$(BIN)/pytest $(QUICK_TESTS)

docs: .venv/.test-installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lint: .venv/.test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-cache

# Two releases of Numba would take turns to empty one cache.
test-peers: export NUMBA_CACHE_DIR := $(CURDIR)/.peers/kernels
test-peers: .peers/.installed
	GRAPHFEED_TEST_NEEDS=dgl,graphbolt .peers/dgl/bin/python -m pytest $(PEER_TESTS)
	GRAPHFEED_TEST_NEEDS=pyg,pyg-samplers .peers/pyg/bin/python -m pytest $(PEER_TESTS)

test-lowest: export NUMBA_CACHE_DIR := $(CURDIR)/.lowest/kernels
test-lowest: .lowest/.installed
	GRAPHFEED_TEST_NEEDS=dgl,pyg,dask,pymetis .lowest/bin/python -m pytest $(QUICK_TESTS)

test-services: .venv/.test-installed
	tests/services/with-services.sh $(BIN)/pytest -m services tests/services

test-wheel:
	PYTHON=$(PYTHON) tests/check-install.sh wheel

# .ci/run runs these two beside `test`, which takes longest and so waits for no other check. Each
# does one thing at a time, and the second starts while .venv is still being installed.
.PHONY: ci-in-venv ci-elsewhere
ci-in-venv: .venv/.test-installed
	MAKEFLAGS= $(MAKE) --keep-going lint docs test-services

ci-elsewhere:
	MAKEFLAGS= $(MAKE) --keep-going test-lowest test-peers test-wheel

bench-remote: .venv/.test-installed .peers/.installed
	tests/services/with-services.sh $(BIN)/python bench/run.py $(WORKLOAD) --only remote

bench-disk: .venv/.test-installed .peers/.installed
	tests/services/with-services.sh $(BIN)/python bench/run_disk.py --plot .bench/budgets.svg

bench: .venv/.test-installed .peers/.installed
	$(BIN)/python bench/run.py $(WORKLOAD)

# It installs nothing, so PYTHON must have a CUDA build of PyTorch. The benchmark runs even if a
# test fails, since time on a GPU is scarce.
.PHONY: test-gpu
test-gpu: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu:
	@$(PYTHON) tests/check_gpu.py
	$(PYTHON) -m pytest -q -m cuda $$(grep -rl --include='test_*.py' 'mark\.cuda' tests); \
		status=$$?; $(PYTHON) bench/gpu.py && exit $$status

clean:
	rm -rf .venv .lowest .peers .bench site

# PyTorch is pinned for this environment only; the package takes any release from 2.3.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0 -e .
	touch $@

.venv/.test-installed: .venv/.installed requirements-dev.txt
	$(BIN)/pip install -q -e '.[cluster,dask,duckdb,hdfs,plot,redis,s3,test]' -r requirements-dev.txt
	touch $@

.lowest/.installed: pyproject.toml requirements-dev.txt tests/lowest-env.sh
	tests/lowest-env.sh .lowest
	touch $@

.peers/.installed: pyproject.toml bench/peer-envs.sh
	bench/peer-envs.sh .peers
	touch $@
