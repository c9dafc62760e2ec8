# Builds and runs the checks that need no TensorFlow. The Makefile has a target for each.

NVCC ?= nvcc
PYTHON ?= python3
BUILD := build/$(firstword $(MAKECMDGOALS))
# The CPU loops need Eigen. Without TensorFlow, set EIGEN to a folder that holds Eigen/Core.
EIGEN ?= $(firstword $(wildcard .venv/lib/*/site-packages/tensorflow/include /usr/include/eigen3))
CUDA_INCLUDE = $(shell $(NVCC) --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p')/include

CPU := $(addprefix tf_ops/kernels/,rule_table.cc program.cc cpu/simd/loops.cc) \
  $(wildcard tf_ops/kernels/cpu/*.cc)
FLAGS := -std=c++17 -I. -MMD -MP
HOST_FLAGS = $(FLAGS) $(MODE) -isystem $(EIGEN) -DTF_OPS_ISA=baseline -DTF_OPS_BASELINE_ONLY \
  -DEIGEN_FAST_MATH=0 -Wno-ignored-attributes -Wno-psabi
LINK = $(CXX) $(MODE)
QUICK := -O0 -DTF_OPS_INLINE=inline

.PHONY: gpu-check gpu-simulate thread-check arm-check

gpu-check: MODE = -O2 -DON_GPU -isystem $(CUDA_INCLUDE)
gpu-check: ARCH ?= native
gpu-check: COMPILE_CU = $(NVCC) $(FLAGS) -O2 -arch=$(ARCH) --expt-relaxed-constexpr
gpu-check: LINK = $(NVCC) -arch=$(ARCH)
gpu-check: $(BUILD)/gpu_check $(BUILD)/gpu_speed
	$(RUNNER) $(BUILD)/gpu_check
	$(BUILD)/gpu_speed
	$(PYTHON) tests/native/torch_peer.py

gpu-simulate: MODE = $(QUICK) -fsanitize=address,undefined -fno-sanitize-recover=all -isystem $(CUDA_INCLUDE)
gpu-simulate: COMPILE_CU = $(CXX) $(HOST_FLAGS) -x c++
gpu-simulate: $(BUILD)/gpu_check
	$<

thread-check: MODE := $(QUICK) -fsanitize=thread
thread-check: $(BUILD)/cpu_check
	TSAN_OPTIONS=halt_on_error=1 setarch -R $<

arm-check: CXX := aarch64-linux-gnu-g++
arm-check: MODE := -O2 -ffp-contract=fast
arm-check: $(BUILD)/cpu_check
	qemu-aarch64 -L /usr/aarch64-linux-gnu $<

$(BUILD)/gpu_check $(BUILD)/gpu_speed: $(patsubst %,$(BUILD)/%.o,$(wildcard tf_ops/kernels/gpu/*.cu))
$(addprefix $(BUILD)/,cpu_check gpu_check gpu_speed): $(BUILD)/%: $(CPU:%=$(BUILD)/%.o) $(BUILD)/tests/native/%.cc.o
	$(LINK) $^ -o $@ -lpthread

$(BUILD)/%.cc.o: %.cc
	$(if $(EIGEN),,$(error Eigen was not found. Run `make build`, or pass EIGEN=<folder that holds Eigen/Core>))
	@mkdir -p $(@D)
	$(CXX) $(HOST_FLAGS) -c $< -o $@

$(BUILD)/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(COMPILE_CU) -c $< -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
