# Compiles the op library and generates its Python wrappers, for the TensorFlow that $(PYTHON) has.
#   make -f library.mk -j2 PYTHON=python3

PYTHON ?= python3
BUILD ?= build/native
PACKAGE ?= tf_ops/python
LIBRARY := $(PACKAGE)/libtf_ops.so
WRAPPERS := $(PACKAGE)/gen_training_ops.py
CONFIG := $(BUILD)/config.mk

.PHONY: all
.DELETE_ON_ERROR:
all: $(WRAPPERS)

# Sets TF_INCLUDE, TF_CXXFLAGS, TF_LDFLAGS and what concerns CUDA. The file changes only when they do.
$(shell CXX="$(CXX)" CUDA_ARCHS="$(CUDA_ARCHS)" $(PYTHON) build_support/configure.py $(CONFIG) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error The build cannot go on; see above)
endif
include $(CONFIG)
include build_support/compile.mk

ISAS := baseline
ifneq ($(findstring x86_64,$(shell $(CXX) -dumpmachine)),)
ISAS += avx2 avx512
endif

# The map keeps the paths of the machine that builds out of the library.
COMPILE = $(CXX) $(call flags,EVERYWHERE RELEASE HOST) -DTF_OPS_CUDA=$(CUDA) \
  -ffile-prefix-map=$(TF_INCLUDE)/= $(CXXFLAGS)
COMPILE_HOST = $(COMPILE) $(TF_CXXFLAGS)
$(call compile_rule,.o,.cc,COMPILE_HOST)
$(call tensorflow_rule,COMPILE_HOST)
$(foreach isa,$(ISAS),\
  $(eval COMPILE_$(isa) = $$(COMPILE) -isystem $(TF_INCLUDE) $(call flags,SIMD ISA_$(isa)))\
  $(call compile_rule,.$(isa).o,.cc,COMPILE_$(isa)))

CUDA_TARGETS := $(file <$(BUILD)/cuda_targets)
COMPILE_CUDA = $(NVCC) $(call flags,EVERYWHERE RELEASE CUDA_COMPILE) -ccbin $(lastword $(CXX)) \
  $(foreach target,$(CUDA_TARGETS),-gencode arch=$(target:sm_%=compute_%),code=$(target))
$(call compile_rule,.cu.o,.cu,COMPILE_CUDA)

OBJECTS := $(call in_order,$(BUILD)/tensorflow.o $(if $(filter 1,$(CUDA)),$(CUDA_SOURCES:%=$(BUILD)/%.o)) \
  $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.cc=$(BUILD)/%.$(isa).o)) $(CPU_SOURCES:%.cc=$(BUILD)/%.o))
LINK_LIBRARY = $(CXX) -shared $(OBJECTS) $(call flags,LINK) $(TF_LDFLAGS) $(LDFLAGS)

# Written under another name first, so that a running program keeps the library that it mapped.
$(LIBRARY): $(OBJECTS) $(call stamp,LINK_LIBRARY)
	@mkdir -p $(@D)
	@echo "  link $@"
	@$(LINK_LIBRARY) -o $@.new
	@mv $@.new $@

$(WRAPPERS): $(LIBRARY) build_support/generate_wrappers.py $(CONFIG)
	@echo "  generate $(PACKAGE)/gen_*.py"
	@$(PYTHON) build_support/generate_wrappers.py $(LIBRARY) $(PACKAGE) \
	  "cuda=$(CUDA_VERSION)" "archs=$(CUDA_TARGETS)" "no_cuda_reason=$(NO_CUDA_REASON)"
