# Development tasks; CONTRIBUTING.md lists them. Each sets up .venv and builds what it needs.

PYTHON ?= python3
VENV ?= .venv
ifndef JOBS
JOBS := $(or $(shell $(PYTHON) build_support/jobs.py),$(error The build cannot go on; see above))
endif
# On a machine with a GPU, TensorFlow needs CUDA's libraries.
TENSORFLOW ?= tensorflow$(if $(wildcard /dev/nvidiactl /dev/dxg),[and-cuda])>=2.20,<2.23
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest -q
PARALLEL := $(PYTEST) -n $(JOBS) --dist worksteal
QUIET_MAKE := $(MAKE) --no-print-directory -s -j$(JOBS)
CXX_FILES = $(shell find tf_ops tests -name '*.h' -o -name '*.cc' -o -name '*.cu')
NATIVE := gpu-check gpu-simulate thread-check arm-check

# Installs nvcc if the build wants one and finds none. Its argument overrides TF_OPS_CUDA.
cuda_toolkit = @set -f; wanted=$$($(if $(1),TF_OPS_CUDA=$(1)) $(BIN)/python build_support/cuda.py requirements) \
  && { test -z "$$wanted" || $(PIP) $$wanted; }

.PHONY: build demo test test-full fallback-check stress install-check wheel bench peer-check gpu-counts lint format clean $(NATIVE)

build: $(VENV)/installed
	$(call cuda_toolkit)
	@$(QUIET_MAKE) -f library.mk PYTHON=$(BIN)/python

demo: build
	$(BIN)/python -m tf_ops demo $(ARGS)

test: build $(VENV)/tools
	$(PARALLEL) $(ARGS)

test-full: build $(VENV)/tools
	$(PARALLEL) --full $(ARGS)

# With the CPU standing in for a GPU on which the CUDA kernels cannot run.
fallback-check: build $(VENV)/tools
	$(PARALLEL) --full --fallback $(ARGS) tests/optim/v1 tests/optim/legacy \
	  tests/optim/keras3/test_keras_options.py

stress: build $(VENV)/tools
	$(PYTEST) -m slow $(ARGS)

install-check: build $(VENV)/tools
	$(PYTEST) -m install $(ARGS)

# TensorFlow's libraries are loaded before ours, so they stay out of the wheel.
wheel: build
	$(PIP) auditwheel patchelf
	rm -rf build/wheel build/lib.* build/bdist.*
	TF_OPS_OBJECTS=build/native $(BIN)/python -m pip wheel --no-deps --no-build-isolation --wheel-dir build/wheel .
	PATH=$(BIN):$$PATH $(BIN)/auditwheel repair --exclude 'libtensorflow_*' --wheel-dir dist build/wheel/*.whl

# PyTorch and FBGEMM are optional peers. Set TORCH_INDEX to nothing to take PyTorch from pip's usual sources.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
bench: build $(VENV)/tools
	$(PIP) matplotlib
	-$(PIP) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch==2.13.0
	-$(PIP) fbgemm-gpu-cpu==1.8.0
	$(BIN)/python -m tf_ops bench $(ARGS)

# In a folder of their own, and without what only their other parts need.
PEERS := $(abspath build/peers)
peer-check: build $(VENV)/tools
	$(PIP) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch==2.13.0
	test -d $(PEERS) || $(PIP) --no-deps --target $(PEERS) tensorflow-addons==0.23.0 typeguard==2.13.3 \
	  optax==0.2.9 jax jaxlib scipy timm==1.0.32 torch-optimi==0.3.3 prodigyopt==1.1.2 schedulefree==1.4.1
	PYTHONPATH=$(PEERS) TF_USE_LEGACY_KERAS=1 $(PYTEST) -m peers tests/peers $(ARGS)

$(NATIVE):
	@$(QUIET_MAKE) -f tests/native/native.mk $@

# The tools go into a folder of their own, since they need not be of nvcc's version.
CUDA_TOOLS := $(abspath build/cuda-tools)
gpu-counts: build
	test -d $(CUDA_TOOLS) || $(PIP) --target $(CUDA_TOOLS) nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
	PATH=$$(echo $(CUDA_TOOLS)/nvidia/*/bin):$$PATH $(BIN)/python tests/native/gpu_counts.py \
	  $$(find tf_ops/kernels -name '*.cu' -printf 'build/native/%p.o ')

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build tf_ops/python/libtf_ops.so tf_ops/python/build_info.json tf_ops/python/gen_*.py

# The library is compiled before pip would do it, so that progress is visible.
$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) "setuptools>=77" "$(TENSORFLOW)"
	$(call cuda_toolkit)
	@$(QUIET_MAKE) -f library.mk PYTHON=$(BIN)/python
	$(PIP) --no-build-isolation --editable .
	@touch $@

$(VENV)/tools: $(VENV)/installed
	$(PIP) --no-build-isolation --editable ".[dev]"
	@touch $@

include build_support/other_builds.mk
