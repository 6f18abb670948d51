# What every part of the build shares: finding sources, and compiling C++.

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.PHONY: FORCE

# $(call sources,FOLDERS,PATTERN)
sources = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(1:%=$(BUILD)/obj/%.o)

# $(call quoted,TEXT) is one word for the shell.
quoted = '$(subst ','\'',$(1))'

# $(call setting,VARIABLE) names a file that holds the variable's value and is rewritten when that
# changes, so that whatever depends on it is rebuilt.
setting = $(eval $(call setting_rule,$(1)))$(BUILD)/settings/$(1)
define setting_rule
ifneq ($$(strip $$(file <$(BUILD)/settings/$(1))),$$(strip $$($(1))))
$(BUILD)/settings/$(1): FORCE
endif
endef

$(BUILD)/settings/%: | $(BUILD)/settings
	@printf '%s\n' $(call quoted,$($*)) >$@

# Making this folder comes before all else, so it is where missing packages are reported.
NEEDED := $(if $(filter-out library python sqlite wheel,$(or $(MAKECMDGOALS),all)),build,libraries)
$(BUILD)/settings:
	@CXX='$(CXX) $(CPPFLAGS)' scripts/packages.sh check $(NEEDED)
	@mkdir -p $@

# Installing takes the build as it is: whatever is not set anew is as it was for the last build.
REMEMBERED := CC CFLAGS CPPFLAGS CUDA_ARCHS CXX CXXFLAGS LDFLAGS NVCC NVCCFLAGS WERROR
ifeq ($(filter-out install install-postgres binaries descriptions dist python wheel,$(or $(MAKECMDGOALS),all)),)
$(foreach path,$(wildcard $(REMEMBERED:%=$(BUILD)/settings/%)), \
  $(if $(filter undefined default,$(origin $(notdir $(path)))), \
    $(eval override $(notdir $(path)) := $$(strip $$(file <$(path))))))
endif

CFLAGS ?= -O2
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
LANGUAGE := -std=c++20 -I. -Iinclude
# As system headers, Eigen's are not held to our warnings. No kernel needs them.
HOST_LANGUAGE := $(LANGUAGE) -isystem /usr/include/eigen3
COMPILE_CXX = $(CXX) $(HOST_LANGUAGE) -MMD -MP -fPIC $(WARNINGS) $(CPPFLAGS) $(CXXFLAGS)
LINK = $(CXX) $(CXXFLAGS) $(LDFLAGS) -pthread

# $(call announce,SOURCE) numbers a compilation as it starts, if ALL_STEPS says how many there can be.
announce = $(if $(ALL_STEPS),$(eval STEPS += .)echo '[$(words $(STEPS))/$(ALL_STEPS)] Compiling $(1)')

$(BUILD)/obj/%.cpp.o: %.cpp $(call setting,COMPILE_CXX)
	@$(call announce,$<)
	@mkdir -p $(@D)
	$(COMPILE_CXX) $(EXTRA_FLAGS) -c $< -o $@

-include $(call sources,$(BUILD)/obj,*.d)
