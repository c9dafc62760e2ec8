# Development tasks. Each sets up .venv and builds what it needs; library.mk does the compiling.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
BIN := $(VENV)/bin
CXX_FILES = $(shell find tf_ops tests -name '*.h' -o -name '*.cc' -o -name '*.cu')

.PHONY: build demo test bench gpu-check gpu-simulate lint format clean

build: $(VENV)/installed
	@$(MAKE) --no-print-directory -s -f library.mk -j$(JOBS) PYTHON=$(BIN)/python

demo: build
	$(BIN)/python -m tf_ops demo $(ARGS)

test: build
	$(BIN)/python -m pytest -q -n $(JOBS) $(ARGS)

# PyTorch is an optional peer. Set TORCH_INDEX to nothing to take it from pip's usual sources.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
bench: build
	$(BIN)/python -m pip install --quiet matplotlib
	-$(BIN)/python -m pip install --quiet $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch==2.13.0
	$(BIN)/python -m tf_ops bench $(ARGS)

# Needs nvcc and a GPU, but not TensorFlow. RUNNER=compute-sanitizer runs the check under that.
gpu-check:
	@$(MAKE) --no-print-directory -s -f tests/gpu/check.mk -j$(JOBS) check

# The same check on the host, under AddressSanitizer. Needs CUDA's headers, but no GPU.
gpu-simulate:
	@$(MAKE) --no-print-directory -s -f tests/gpu/check.mk -j$(JOBS) simulate

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build tf_ops/python/libtf_ops.so tf_ops/python/gen_*.py

# The library is compiled before pip would do it, so that progress is visible.
$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "setuptools>=77" "tensorflow>=2.20,<2.23"
	@$(MAKE) --no-print-directory -s -f library.mk -j$(JOBS) PYTHON=$(BIN)/python
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[dev]"
	@touch $@
