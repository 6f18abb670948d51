# Units: the C++ files of a folder, read by the compiler as one. Most of the cost of a small file is
# that of the standard headers, which a unit pays once. The tests, the demo, the sanitizers' builds
# and clang-tidy work this way, so the file-local names within a unit must differ.

# A file stays alone if it sets or tests macros, which would reach into its neighbours, or has a
# using-declaration, since clang-tidy finds an unused one only in the file that it was given.
STANDS_ALONE := '^\#\s*(define|if)|^\s*using [A-Za-z0-9_:]+;'
grep_sources = $(sort $(shell grep -rE --include='*.cpp' $(1) $(STANDS_ALONE) $(2) 2>/dev/null))
members = $(call grep_sources,--files-without-match,$(1))

# $(call units,FOLDERS) gives FOLDER.unit for each, and the files that stand alone. Both can be
# given to `objects`.
units = $(foreach folder,$(1),$(call unit,$(folder),$(call members,$(folder))) \
  $(call grep_sources,--files-with-matches,$(folder)))
unit = $(if $(2),$(eval $(BUILD)/obj/$(1).unit.o: $(2))$(1).unit)

# $(call write_unit,FOLDER,FILE)
write_unit = mkdir -p $(dir $(2)) && \
  printf '\#include "%s"  // NOLINT(bugprone-suspicious-include)\n' $(call members,$(1)) >$(2)

# GCC takes every included file for a header, and warns of headers that use file-local types.
$(BUILD)/obj/%.unit.o: $(call setting,COMPILE_CXX)
	@$(call announce,$*/)
	@$(call write_unit,$*,$(@:.o=.cc))
	$(COMPILE_CXX) -Wno-subobject-linkage -c $(@:.o=.cc) -o $@
