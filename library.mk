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

# Sets TF_INCLUDE, TF_CXXFLAGS, TF_LDFLAGS, CUDA and NVCC. The file changes only when they do.
$(shell CXX="$(CXX)" $(PYTHON) build_support/configure.py $(CONFIG) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error The build cannot go on; see above)
endif
include $(CONFIG)

ISAS := baseline
ifneq ($(findstring x86_64,$(shell $(CXX) -dumpmachine)),)
ISAS += avx2 avx512
endif
ISA_avx2 := -mavx2 -mfma -mf16c
ISA_avx512 := $(ISA_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl

FLAGS := -std=c++17 -O2 -DNDEBUG -I. -DTF_OPS_CUDA=$(CUDA) -MMD -MP
# What TensorFlow 2.22 deprecates is all that 2.20 has. The map keeps this machine's paths out.
HOST_FLAGS := -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -Wall -Wno-deprecated-declarations \
  -ffile-prefix-map=$(TF_INCLUDE)/= $(CXXFLAGS)
# A renamed Eigen per instruction set keeps the linker from sharing code between two of them. GCC
# warns of uninitialised values in its own AVX-512 header, and of attributes on Eigen's packets.
SIMD_FLAGS = -isystem $(TF_INCLUDE) $(ISA_$(1)) -DTF_OPS_ISA=$(1) -DEigen=Eigen_$(1) \
  -DEIGEN_FAST_MATH=0 -ffp-contract=fast -fopenmp-simd -Wno-uninitialized -Wno-maybe-uninitialized \
  -Wno-ignored-attributes

# The slowest first, so that parallel jobs end together.
SOURCES := $(shell find tf_ops/kernels -name '*.cc' ! -name simd.cc)
SIMD_SOURCES := tf_ops/kernels/update/cpu/simd.cc
CUDA_SOURCES := $(if $(filter 1,$(CUDA)),$(shell find tf_ops/kernels -name '*.cu'))
OBJECTS := $(CUDA_SOURCES:%.cu=$(BUILD)/%.o) \
  $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.cc=$(BUILD)/%.$(isa).o)) $(SOURCES:%.cc=$(BUILD)/%.o)

define compile
@mkdir -p $(@D)
@echo "  compile $(@:$(BUILD)/%=%)"
@$(1) -c $< -o $@
endef

$(BUILD)/%.o: %.cc $(CONFIG)
	$(call compile,$(CXX) $(FLAGS) $(HOST_FLAGS) $(TF_CXXFLAGS))

define simd_rule
$(BUILD)/%.$(1).o: %.cc $(CONFIG)
	$$(call compile,$$(CXX) $$(FLAGS) $$(HOST_FLAGS) $$(call SIMD_FLAGS,$(1)))
endef
$(foreach isa,$(ISAS),$(eval $(call simd_rule,$(isa))))

# Code for one major version also runs on its later minor versions; the PTX serves newer cards.
CUDA_ARCHS ?= 75 80 90
NVCC_FLAGS = $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
  -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
  --expt-relaxed-constexpr -Xcompiler -fPIC,-fvisibility=hidden

$(BUILD)/%.o: %.cu $(CONFIG)
	$(call compile,$(NVCC) $(FLAGS) $(NVCC_FLAGS))

# Written under another name first, so that a running program keeps the library that it mapped.
$(LIBRARY): $(OBJECTS)
	@mkdir -p $(@D)
	@echo "  link $@"
	@$(CXX) -shared $(OBJECTS) -o $@.new -Wl,-z,defs -Wl,--exclude-libs,ALL $(TF_LDFLAGS) $(LDFLAGS)
	@mv $@.new $@

$(WRAPPERS): $(LIBRARY) build_support/generate_wrappers.py
	@echo "  generate $(PACKAGE)/gen_*.py"
	@$(PYTHON) build_support/generate_wrappers.py $(LIBRARY) $(PACKAGE)

-include $(OBJECTS:.o=.d)
