# What library.mk and the native checks share: the flags, the sources and how to compile them.
# Set BUILD first.

include build_support/flags.bzl
flags = $(subst ",,$(foreach name,$(1),$($(name))))

sources = $(sort $(shell find tf_ops/kernels $(1)))
SIMD_SOURCES := $(call sources,-name simd.cc)
CUDA_SOURCES := $(call sources,-name '*.cu')
TF_SOURCES := $(call sources,-path '*/tf/*.cc' -o -path '*/framework/*.cc')
CPU_SOURCES := $(filter-out $(SIMD_SOURCES) $(TF_SOURCES),$(call sources,-name '*.cc'))

# These hold the loops of every rule. They start first, so that parallel jobs end together.
SLOW := $(addprefix %/tf_ops/kernels/update/,cpu/simd.cc.o $(foreach isa,baseline avx2 avx512,cpu/simd.$(isa).o) \
  gpu/apply_float.cu.o gpu/apply_double.cu.o)
slow_first = $(filter %/tensorflow.o,$(1)) $(filter $(SLOW),$(1)) $(filter-out %/tensorflow.o $(SLOW),$(1))

# $(call numbered,OBJECTS) returns them, and gives each its place for the line that it prints.
numbered = $(eval SEEN :=)$(foreach object,$(1),$(object)$(eval SEEN += $(object))\
  $(eval $(object): PLACE := [$(words $(SEEN))/$(words $(1))]))
in_order = $(call numbered,$(call slow_first,$(1)))

# $(call stamp,NAME) is a file that changes whenever the value of the variable NAME does.
define write_stamp
ifneq ($$(strip $$(file <$(BUILD)/$(1).stamp)),$$(strip $$($(1))))
$$(shell mkdir -p $(BUILD))
$$(file >$(BUILD)/$(1).stamp,$$($(1)))
endif
endef
stamp = $(eval $(call write_stamp,$(1)))$(BUILD)/$(1).stamp

# $(call compile_rule,OBJECT_SUFFIX,SOURCE_SUFFIX,NAME), where the variable NAME holds the command.
define object_rule
$(BUILD)/%$(1): %$(2) $(call stamp,$(3)) $(CONFIG)
	@mkdir -p $$(@D)
	@echo "  $$(PLACE) compile $$(@:$(BUILD)/%=%)"
	@$$($(3)) -I. -MMD -MP -c $$< -o $$@
endef
compile_rule = $(eval $(call object_rule,$(1),$(2),$(3)))

# TensorFlow's headers take longer to compile than our files do. So all files that use them are one
# unit, and the names in their anonymous namespaces must differ. $(call tensorflow_rule,NAME)
define unit_rule
$(BUILD)/tensorflow.o: $(TF_SOURCES) $(call stamp,TF_SOURCES) $(call stamp,$(1)) $(CONFIG)
	@echo "  $$(PLACE) compile the ops and their kernels, the longest step"
	@printf '#include "%s"\n' $(TF_SOURCES) > $$(@:.o=.cc)
	@$$($(1)) -I. -MMD -MP -c $$(@:.o=.cc) -o $$@
endef
tensorflow_rule = $(eval $(call unit_rule,$(1)))

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
