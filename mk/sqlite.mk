# The SQLite plugin. It opens the library beside it, and takes SQLite's functions from its host.

SQLITE_PLUGIN := $(BUILD)/lib/gpuann_sqlite.so
SQLITE_EXPORTS := plugins/sqlite/exports.map

COMPILE_PLUGIN_C = $(CC) $(C_LANGUAGE) -I. -MMD -MP -fPIC $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
$(BUILD)/obj/plugins/common/%.c.o: plugins/common/%.c $(call setting,COMPILE_PLUGIN_C)
	@mkdir -p $(@D)
	$(COMPILE_PLUGIN_C) -c $< -o $@

SQLITE_OBJECTS := $(call objects,$(call units,plugins/sqlite) $(wildcard plugins/common/*.c))
SQLITE_INPUTS := -shared $(SQLITE_OBJECTS) $(STATIC_RUNTIME) -ldl \
  -Wl,--version-script=$(SQLITE_EXPORTS),--gc-sections,-z,nodelete,-z,defs
$(eval $(call program,$(SQLITE_PLUGIN),SQLITE_INPUTS))
$(SQLITE_PLUGIN): $(SQLITE_EXPORTS)

.PHONY: sqlite test-sqlite
sqlite: library $(SQLITE_PLUGIN)

test-sqlite:
	@$(INSTALL_PACKAGES) build blas python sqlite_shell
	@$(MAKE) sqlite $(VENV)/test.installed
	@GPUANN_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python -m pytest tests/sqlite
