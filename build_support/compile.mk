# What library.mk and the native checks share: the flags, the sources and how to compile them.
# Set BUILD first.

include build_support/flags.bzl
flags = $(subst ",,$(foreach name,$(1),$($(name))))

sources = $(sort $(shell find tf_ops/kernels $(1)))
SIMD_SOURCES := $(call sources,-name simd.cc)
CUDA_SOURCES := $(call sources,-name '*.cu')
TF_FOLDERS := $(call sources,-name tf -o -name framework)
CPU_SOURCES := $(filter-out $(SIMD_SOURCES) $(addsuffix /%,$(TF_FOLDERS)),$(call sources,-name '*.cc'))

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

# TensorFlow's headers take longer to compile than our files do. So each folder that uses them is one
# unit, and the names in its anonymous namespaces must differ. $(call folder_rules,NAME)
define folder_rule
$(BUILD)/$(1).o: $(3) $(call stamp,$(2)) $(CONFIG)
	@mkdir -p $$(@D)
	@echo "  compile $(1)"
	@$$($(2)) -I. -MMD -MP $(addprefix -include ,$(filter-out $(lastword $(3)),$(3))) -c $(lastword $(3)) -o $$@
endef
folder_rules = $(foreach folder,$(TF_FOLDERS),\
  $(eval $(call folder_rule,$(folder),$(1),$(call sources,-path '$(folder)/*.cc'))))

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
