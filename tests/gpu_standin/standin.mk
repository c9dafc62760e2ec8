# The op library with its CUDA loops on the simulated grid, and the plugin that it runs on.
# It shares the ordinary build's objects for the CPU and, if that build has CUDA, its ops too.

include library.mk
ORDINARY := $(BUILD)
BUILD := build/gpu-standin
STANDIN_PACKAGE := $(BUILD)/tree/tf_ops/python

COMPILE_STANDIN = $(COMPILE_HOST) -UTF_OPS_CUDA -DTF_OPS_CUDA=1
COMPILE_PLUGIN = $(COMPILE_HOST) -fvisibility=default
COMPILE_LOOPS = $(COMPILE) -O1 -DTF_OPS_INLINE=inline -isystem $(shell $(PYTHON) build_support/cuda.py include) \
  -fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 -x c++
$(call tensorflow_rule,COMPILE_STANDIN)
$(call compile_rule,.plugin.o,.cc,COMPILE_PLUGIN)
$(call compile_rule,.cu.o,.cu,COMPILE_LOOPS)
-include $(shell find $(BUILD) -name '*.d' -not -path '*/site/*' 2>/dev/null)

OWN_OPS := $(if $(filter 0,$(CUDA)),tensorflow)
SHARED := $(filter-out %.cu.o $(OWN_OPS:%=$(ORDINARY)/%.o),$(OBJECTS))
OWN := $(patsubst %,$(BUILD)/%.o,$(OWN_OPS) $(CUDA_SOURCES) tests/gpu_standin/launch.cu)
PLUGIN := $(patsubst %,$(BUILD)/tests/gpu_standin/%.plugin.o,stock_kernels plugin memory)

.PHONY: standin
standin: $(STANDIN_PACKAGE)/gen_training_ops.py

$(BUILD)/plugin.so: $(PLUGIN)
	$(CXX) -shared $^ -o $@ -lstdc++ $(TF_LDFLAGS)

$(STANDIN_PACKAGE)/libtf_ops.so: $(call in_order,$(PLUGIN) $(OWN)) $(SHARED) $(BUILD)/plugin.so build_support/flags.bzl
	$(CXX) -shared $(OWN) $(SHARED) $(abspath $(BUILD)/plugin.so) -o $@ $(call flags,LINK) $(TF_LDFLAGS)

$(STANDIN_PACKAGE)/gen_training_ops.py: $(STANDIN_PACKAGE)/libtf_ops.so
	$(PYTHON) build_support/generate_wrappers.py $< $(@D)
