# The op library with its CUDA loops on the simulated grid, and the plugin that it runs on.
# It shares the ordinary build's objects, except those that depend on TF_OPS_CUDA.

include library.mk
ORDINARY := $(BUILD)
BUILD := build/gpu-standin
STANDIN_PACKAGE := $(BUILD)/tree/tf_ops/python

COMPILE_STANDIN = $(COMPILE_HOST) -UTF_OPS_CUDA -DTF_OPS_CUDA=1
COMPILE_PLUGIN = $(COMPILE_HOST) -fvisibility=default
COMPILE_LOOPS = $(COMPILE) -O1 -DTF_OPS_INLINE=inline -isystem $(shell $(PYTHON) build_support/cuda.py include) \
  -fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 -x c++
$(call folder_rules,COMPILE_STANDIN)
$(call compile_rule,.plugin.o,.cc,COMPILE_PLUGIN)
$(call compile_rule,.cu.o,.cu,COMPILE_LOOPS)
-include $(shell find $(BUILD) -name '*.d' -not -path '*/site/*' 2>/dev/null)

SHARED := $(filter-out %.cu.o $(TF_FOLDERS:%=$(ORDINARY)/%.o),$(OBJECTS))
OWN := $(patsubst %,$(BUILD)/%.o,$(CUDA_SOURCES) tests/gpu_standin/launch.cu $(TF_FOLDERS))

.PHONY: standin
standin: $(STANDIN_PACKAGE)/gen_training_ops.py

$(BUILD)/plugin.so: $(addprefix $(BUILD)/tests/gpu_standin/,plugin.plugin.o memory.plugin.o stock_kernels.plugin.o)
	$(CXX) -shared $^ -o $@ -lstdc++ $(TF_LDFLAGS)

$(STANDIN_PACKAGE)/libtf_ops.so: $(OWN) $(SHARED) $(BUILD)/plugin.so build_support/flags.bzl
	$(CXX) -shared $(OWN) $(SHARED) $(abspath $(BUILD)/plugin.so) -o $@ $(call flags,LINK) $(TF_LDFLAGS)

$(STANDIN_PACKAGE)/gen_training_ops.py: $(STANDIN_PACKAGE)/libtf_ops.so
	$(PYTHON) build_support/generate_wrappers.py $< $(@D)
