# Builds and runs one of the checks that need no TensorFlow. The Makefile has a target for each.

NVCC ?= nvcc
PYTHON ?= python3
CHECK := $(firstword $(MAKECMDGOALS))
BUILD := build/$(CHECK)
include build_support/compile.mk

# The CPU loops need an Eigen that is newer than 3.4, such as the one in TensorFlow's package.
# Only those have the header ThreadPool.
EIGEN ?= $(firstword $(wildcard .venv/lib/*/site-packages/tensorflow/include))
ifeq ($(wildcard $(EIGEN)/Eigen/ThreadPool),)
$(error Eigen 3.4 is too old, and no later one was found. Run `make build`, or copy the folder \
  include/Eigen from TensorFlow's Python package, and pass EIGEN=<the folder that holds the copy>)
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
	$(RUNNER) $(BUILD)/gpu_check real
	$(PYTHON) tests/native/gpu_report.py $(BUILD)/gpu_speed

# The benchmark runs too, on tiny sizes, so that it is known to work before it meets a card.
gpu-simulate: $(BUILD)/gpu_check $(BUILD)/gpu_speed
	$< $$(nm $< | grep -c ' _ZN6tf_ops3gpu15SimulateThreads')
	$(PYTHON) tests/native/gpu_report.py $(BUILD)/gpu_speed tiny > $(BUILD)/report.txt

thread-check: $(BUILD)/cpu_check
	TSAN_OPTIONS=halt_on_error=1 setarch -R $<

arm-check: $(BUILD)/cpu_check
	qemu-aarch64 -L /usr/aarch64-linux-gnu $<

ON_GPU := $(filter gpu-%,$(CHECK))
SOURCES := $(if $(ON_GPU),$(CUDA_SOURCES)) $(SIMD_SOURCES) $(CPU_SOURCES)
MAINS := $(if $(ON_GPU),$(wildcard tests/native/gpu_check/*.cc) tests/native/gpu_speed.cc,tests/native/cpu_check.cc)
OBJECTS := $(call in_order,$(patsubst %,$(BUILD)/%.o,$(SOURCES) $(MAINS)))
$(foreach program,cpu_check gpu_check gpu_speed,$(eval $(BUILD)/$(program): \
  $(filter-out $(BUILD)/tests/%,$(OBJECTS)) $(filter $(BUILD)/tests/native/$(program)%,$(OBJECTS))))
$(addprefix $(BUILD)/,cpu_check gpu_check gpu_speed):
	$(LINK_PROGRAM) $^ -o $@ -lpthread
