# Tests of libraries that are built another way. Each gets a copy of the sources under build/.

.PHONY: hub-check oldest-keras-check matrix sanitize bazel-check gpu-standin

KERNEL_TESTS := tests/kernels tests/nn tests/optim/custom tests/optim/keras3/test_compact_state.py \
  --ignore tests/kernels/test_instruction_sets.py
KERAS_TESTS := $(addprefix tests/,optim/keras3 optim/custom optim/test_parity.py convert nn tools compat)

# Times are kept, so a later run rebuilds only what changed.
copy_to = mkdir -p $(1) && git ls-files --cached --others --exclude-standard | tar -cT - | tar -xC $(1)

MATRIX ?= 2.20 2.21 2.22
OLDEST_KERAS := keras==3.12.0
NEWEST_KERAS := keras==3.16.*

# These take longest, and do not depend on the versions.
PORTABLE := --deselect tests/kernels/test_instruction_sets.py --deselect tests/optim/test_cluster.py::test_example

matrix: $(MATRIX:%=matrix-%)

matrix-%:
	$(call copy_to,build/$@)
	$(MAKE) -C build/$@ VENV=.venv TENSORFLOW='tensorflow==$*.*' .venv/tools
	cd build/$@ && .venv/bin/pip install --quiet '$(NEWEST_KERAS)' && $(MAKE) VENV=.venv test-full ARGS="$(PORTABLE)"
	cd build/$@ && .venv/bin/pip install --quiet '$(OLDEST_KERAS)' && $(MAKE) VENV=.venv test-full ARGS='$(KERAS_TESTS)'

# A quick part of the matrix, for every change.
OLDEST := $(abspath build/oldest-keras)
oldest-keras-check: build $(VENV)/tools
	test -d $(OLDEST) || $(PIP) --no-deps --target $(OLDEST) '$(OLDEST_KERAS)'
	PYTHONPATH=$(OLDEST) $(PARALLEL) tests/test_docs.py

# keras-hub 0.32 does not import on Keras 3.16. The tests use no text, so TensorFlow Text stays out.
HUB := $(abspath build/keras-hub)
hub-check: build $(VENV)/tools
	test -d $(HUB) || $(PIP) --no-deps --pre --target $(HUB) keras-hub-nightly \
	  regex kagglehub kagglesdk sentencepiece tokenizers tqdm pyyaml
	PYTHONPATH=$(HUB) $(BIN)/python -c 'import keras_hub'
	PYTHONPATH=$(HUB) $(PARALLEL) tests/nn/test_fuse_head_hub.py tests/convert/test_foreign_models.py \
	  'tests/test_docs.py::test_page[language-models.md]'

# Under tensorflow-cpu, whose stock ops have no CUDA kernels to choose for a device of type GPU.
STANDIN := $(abspath build/gpu-standin)
gpu-standin: build $(VENV)/tools $(STANDIN)/site/installed
	$(call cuda_toolkit,1)
	$(call copy_to,$(STANDIN)/tree)
	$(QUIET_MAKE) -f tests/gpu_standin/standin.mk PYTHON=$(BIN)/python standin
	cd $(STANDIN)/tree && PYTHONPATH=$(STANDIN)/tree:$(STANDIN)/site \
	  TF_PLUGGABLE_DEVICE_LIBRARY_PATH=$(STANDIN)/plugin.so $(PARALLEL) --full -m gpu -rfEs $(ARGS)

# Of the same minor version: not every patch release has a tensorflow-cpu.
$(STANDIN)/site/installed: $(VENV)/installed
	$(PIP) --no-deps --upgrade --target $(@D) \
	  "tensorflow-cpu==$$($(BIN)/python -m pip show tensorflow | sed -nE 's/^Version: ([0-9]+\.[0-9]+).*/\1/p').*"
	touch $@

# TensorFlow itself has no sanitizer, so Abseil's tables must keep their usual layout, and its
# classes have no type information for the check of virtual calls. With the checks for null
# pointers, GCC cannot compile Abseil; AddressSanitizer reports their use anyway.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all \
  -fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute
RUNTIMES = $(foreach name,asan stdc++,$(shell $(CXX) -print-file-name=lib$(name).so))
SANITIZED = env LD_PRELOAD="$(RUNTIMES)" \
  ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0
sanitize: $(VENV)/tools thread-check
	$(call copy_to,build/$@)
	TF_OPS_CUDA=0 $(QUIET_MAKE) -C build/$@ -f library.mk PYTHON='$(SANITIZED) $(BIN)/python' \
	  LDFLAGS='$(SANITIZERS)' CXXFLAGS='$(SANITIZERS) -O1 -DNDEBUG_SANITIZER -DTF_OPS_INLINE=inline -w'
	cd build/$@ && $(SANITIZED) $(PARALLEL) --full --capture=sys -k 'not xla' $(KERNEL_TESTS)

# Bazel 4 fetches rules that this build does not use. Debian's packages and a stub stand in for them.
BAZEL ?= bazel
STUB := $(abspath build/rules_cc)
BAZEL_FLAGS ?= --experimental_repository_disable_download --override_repository=rules_cc=$(STUB) \
  --override_repository=rules_java=/usr/share/bazel/rules/java \
  --override_repository=bazel_skylib=/usr/share/bazel/tools/skylib
bazel-check: $(VENV)/tools
	mkdir -p $(STUB)/cc && touch $(STUB)/WORKSPACE $(STUB)/cc/BUILD
	printf 'def %s(**k): native.%s(**k)\n' $(foreach r,library binary toolchain toolchain_suite,cc_$(r) cc_$(r)) > $(STUB)/cc/defs.bzl
	$(call copy_to,build/$@)
	cd build/$@ && TF_OPS_PYTHON=$(BIN)/python $(BAZEL) --batch build $(BAZEL_FLAGS) \
	  --spawn_strategy=local --jobs=$(JOBS) //:libtf_ops.so
	cd build/$@ && install bazel-bin/libtf_ops.so tf_ops/python/ && \
	  $(BIN)/python build_support/generate_wrappers.py tf_ops/python/libtf_ops.so tf_ops/python && \
	  $(PARALLEL) --full $(KERNEL_TESTS)
