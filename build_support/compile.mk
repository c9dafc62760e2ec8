# What library.mk and the native checks share: the flags, the sources and how to compile them.
# Set BUILD first.

include build_support/flags.bzl
flags = $(subst ",,$(foreach name,$(1),$($(name))))

sources = $(sort $(shell find tf_ops/kernels $(1)))
SIMD_SOURCES := $(call sources,-name simd.cc)
CUDA_SOURCES := $(call sources,-name '*.cu')
TF_SOURCES := $(call sources,-name '*.cc' \( -path '*/tf/*' -o -path '*/framework/*' \))
CPU_SOURCES := $(filter-out $(SIMD_SOURCES) $(TF_SOURCES),$(call sources,-name '*.cc'))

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
	@echo "  compile $$(@:$(BUILD)/%=%)"
	@$$($(3)) -I. -MMD -MP -c $$< -o $$@
endef
compile_rule = $(eval $(call object_rule,$(1),$(2),$(3)))

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
