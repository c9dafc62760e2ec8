# Builds and runs one of the checks that need no TensorFlow. The Makefile has a target for each.

NVCC ?= nvcc
PYTHON ?= python3
CHECK := $(firstword $(MAKECMDGOALS))
BUILD := build/$(CHECK)
include build_support/compile.mk

# The CPU loops need Eigen. Without TensorFlow, set EIGEN to a folder that holds Eigen/Core.
EIGEN ?= $(firstword $(wildcard .venv/lib/*/site-packages/tensorflow/include /usr/include/eigen3))
ifeq ($(EIGEN),)
$(error Eigen was not found. Run `make build`, or pass EIGEN=<folder that holds Eigen/Core>)
endif
CUDA_INCLUDE = $(shell $(NVCC) --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^.. TOP=//p')/include

QUICK := -O0 -DTF_OPS_INLINE=inline
COMPILE_HOST = $(CXX) $(call flags,EVERYWHERE HOST SIMD ISA_baseline) -DTF_OPS_BASELINE_ONLY \
  -isystem $(EIGEN) $(MODE)
COMPILE_CUDA = $(COMPILE_HOST) -x c++
LINK_PROGRAM = $(CXX) $(MODE)

ifeq ($(CHECK),gpu-check)
ARCH ?= native
MODE := $(call flags,RELEASE) -DON_GPU -isystem $(CUDA_INCLUDE)
COMPILE_CUDA = $(NVCC) $(call flags,EVERYWHERE RELEASE CUDA_COMPILE) -arch=$(ARCH)
LINK_PROGRAM = $(NVCC) -arch=$(ARCH)
else ifeq ($(CHECK),gpu-simulate)
MODE := $(QUICK) -fsanitize=address,undefined -fno-sanitize-recover=all -isystem $(CUDA_INCLUDE)
else ifeq ($(CHECK),thread-check)
MODE := $(QUICK) -fsanitize=thread
else ifeq ($(CHECK),arm-check)
CXX := aarch64-linux-gnu-g++
MODE := $(call flags,RELEASE)
endif
$(call compile_rule,.cc.o,.cc,COMPILE_HOST)
$(call compile_rule,.cu.o,.cu,COMPILE_CUDA)

.PHONY: gpu-check gpu-simulate thread-check arm-check

gpu-check: $(BUILD)/gpu_check $(BUILD)/gpu_speed
	$(RUNNER) $(BUILD)/gpu_check
	$(BUILD)/gpu_speed
	$(PYTHON) tests/native/torch_peer.py

gpu-simulate: $(BUILD)/gpu_check
	$<

thread-check: $(BUILD)/cpu_check
	TSAN_OPTIONS=halt_on_error=1 setarch -R $<

arm-check: $(BUILD)/cpu_check
	qemu-aarch64 -L /usr/aarch64-linux-gnu $<

ON_GPU := $(filter gpu-%,$(CHECK))
LOOPS := $(patsubst %,$(BUILD)/%.o,$(if $(ON_GPU),$(CUDA_SOURCES)) $(SIMD_SOURCES) $(CPU_SOURCES))
$(addprefix $(BUILD)/,cpu_check gpu_check gpu_speed): $(BUILD)/%: \
  $(call in_order,$(LOOPS)) $(BUILD)/tests/native/%.cc.o
	$(LINK_PROGRAM) $^ -o $@ -lpthread
