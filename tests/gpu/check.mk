# Builds the checks of the CUDA loops, without TensorFlow. See `make gpu-check` and `make gpu-simulate`.

NVCC ?= nvcc
PYTHON ?= python3
BUILD := build/gpu-$(firstword $(MAKECMDGOALS))
# The CPU loops need Eigen. PyTorch ships none, so without TensorFlow set EIGEN to any copy of 3.4 or later.
EIGEN ?= $(firstword $(wildcard .venv/lib/*/site-packages/tensorflow/include /usr/include/eigen3))
CUDA_INCLUDE := $(shell $(NVCC) --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p')/include

HOST := tf_ops/kernels/rule_table.cc $(wildcard tf_ops/kernels/cpu/*.cc) tf_ops/kernels/cpu/simd/loops.cc
OBJECTS := $(patsubst %,$(BUILD)/%.o,$(wildcard tf_ops/kernels/gpu/*.cu) $(HOST))
FLAGS := -std=c++17 -I. -MMD -MP
HOST_FLAGS := $(FLAGS) -isystem $(CUDA_INCLUDE) -isystem $(EIGEN) -DTF_OPS_ISA=baseline -DTF_OPS_BASELINE_ONLY -DEIGEN_FAST_MATH=0 -Wno-ignored-attributes

.PHONY: check simulate

check: MODE := -O2 -DON_GPU
check: COMPILE_CU = $(NVCC) $(FLAGS) -O2 -arch=native --expt-relaxed-constexpr
check: LINK = $(NVCC) -arch=native
check: $(BUILD)/check $(BUILD)/speed
	$(RUNNER) $(BUILD)/check
	$(BUILD)/speed
	$(PYTHON) tests/gpu/torch_peer.py

simulate: MODE := -O0 -fsanitize=address,undefined -fno-sanitize-recover=all -DTF_OPS_INLINE=inline
simulate: COMPILE_CU = $(CXX) $(HOST_FLAGS) $(MODE) -x c++
simulate: LINK = $(CXX) $(MODE)
simulate: $(BUILD)/check
	$(BUILD)/check

$(BUILD)/check $(BUILD)/speed: $(BUILD)/%: $(OBJECTS) $(BUILD)/tests/gpu/%.cc.o
	$(LINK) $^ -o $@ -lpthread

$(BUILD)/%.cc.o: %.cc
	$(if $(EIGEN),,$(error Eigen was not found. Install it, or pass EIGEN=<folder that holds Eigen/Core>))
	@mkdir -p $(@D)
	$(CXX) $(HOST_FLAGS) $(MODE) -c $< -o $@

$(BUILD)/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(COMPILE_CU) -c $< -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
