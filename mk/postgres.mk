# The PostgreSQL plugin, for the server that PG_CONFIG describes. PGXS is not used, since it insists
# on the compiler that built the server, and conda's is rarely there.

# The tests' servers. The older takes only the topics that lean most on the server's own interfaces.
PG_TEST_MAJORS ?= 18 17
PG_TOPICS_17 ?= answers batches builds codes ddl early_ends filters frozen loading manual partitions planning recovery \
  scans search_process shards transactions vacuum warming zero_vectors
test_pg_config = $(abspath $(BUILD))/postgres/server$(1)/bin/pg_config
PG_TEST_CONFIGS := $(if $(PG_CONFIG),,$(foreach major,$(PG_TEST_MAJORS),$(call test_pg_config,$(major))))

PG_CONFIG ?= pg_config
ask_pg_config = $(shell '$(PG_CONFIG)' --$(1) 2>/dev/null)
PG_RELEASE := $(shell '$(PG_CONFIG)' --version 2>/dev/null | sed 's/PostgreSQL \([0-9.]*\).*/\1/')
PG_MAJOR := $(basename $(PG_RELEASE))
PG_BUILD := $(BUILD)/postgres/plugin$(PG_MAJOR)
PG_OBJECT_FOLDER := $(BUILD)/obj/postgres$(PG_MAJOR)

# conda's PostgreSQL 18 was built with an old glibc, and asks for the xlocale.h that it still had.
PG_XLOCALE := $(BUILD)/postgres/include/xlocale.h
$(PG_XLOCALE):
	@mkdir -p $(@D)
	@echo '#include <locale.h>' >$@

# PostgreSQL 15 does not mark what a module exports.
PG_EXPORTS_15 := -D'PGDLLEXPORT=__attribute__((visibility("default")))'

PG_LANGUAGE := -std=gnu11 -D_GNU_SOURCE $(PG_EXPORTS_$(PG_MAJOR)) -I. -Iinclude -isystem '$(call ask_pg_config,includedir-server)' \
  -idirafter '$(call ask_pg_config,includedir)' -idirafter $(dir $(PG_XLOCALE))
PG_COMPILER := COMPILE_PG$(PG_MAJOR)
$(PG_COMPILER) = $(CC) $(PG_LANGUAGE) -MMD -MP -fPIC -fvisibility=hidden -fwrapv -fno-strict-aliasing \
  $(WARNINGS) -Wno-unused-parameter $(CPPFLAGS) $(CFLAGS)

$(PG_OBJECT_FOLDER)/%.c.o: %.c $(call setting,$(PG_COMPILER)) | check-pg-config $(PG_XLOCALE)
	@mkdir -p $(@D)
	$($(PG_COMPILER)) -c $< -o $@

PG_SOURCES := $(call sources,plugins/postgres,*.c)
PG_MODULE := $(PG_BUILD)/gpuann.so
PG_MODULE_OBJECTS := $(patsubst %,$(PG_OBJECT_FOLDER)/%.o,$(PG_SOURCES) plugins/common/vectors.c)
$(PG_MODULE): $(PG_MODULE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -lm -o $@

PG_SEARCHER := $(PG_BUILD)/gpuann_searcher
PG_SEARCHER_INPUTS$(PG_MAJOR) := $(call objects,$(call sources,plugins/postgres/searcher,*.cpp)) \
  $(patsubst %,$(PG_OBJECT_FOLDER)/plugins/common/%.c.o,library vectors) $(STATIC_RUNTIME) -ldl
$(eval $(call program,$(PG_SEARCHER),PG_SEARCHER_INPUTS$(PG_MAJOR)))

.PHONY: check-pg-config postgres install-postgres uninstall-postgres
check-pg-config:
	@scripts/postgres.sh check '$(PG_CONFIG)'

postgres: check-pg-config library $(PG_MODULE) $(PG_SEARCHER)

PG_LIBRARY_FILES := $(PG_MODULE) $(PG_SEARCHER) $(BUILD)/lib/$(SONAME)
PG_EXTENSION_FILES := plugins/postgres/gpuann.control $(wildcard plugins/postgres/gpuann--*.sql)
PG_LIBRARY_FOLDER = '$(DESTDIR)$(call ask_pg_config,pkglibdir)'
PG_EXTENSION_FOLDER = '$(DESTDIR)$(call ask_pg_config,sharedir)/extension'

# PostgreSQL 15 cannot name another extension's schema, and finds pgvector on the script's search path.
install-postgres: postgres
	install -D -m 755 -t $(PG_LIBRARY_FOLDER) $(PG_LIBRARY_FILES)
	install -D -m 644 -t $(PG_EXTENSION_FOLDER) $(PG_EXTENSION_FILES)
	$(if $(filter 15,$(PG_MAJOR)),sed -i 's/@extschema:vector@\.//g' $(PG_EXTENSION_FOLDER)/gpuann--*.sql)

uninstall-postgres: check-pg-config
	cd $(PG_LIBRARY_FOLDER) && rm -f $(notdir $(PG_LIBRARY_FILES))
	cd $(PG_EXTENSION_FOLDER) && rm -f $(notdir $(PG_EXTENSION_FILES))

.PHONY: postgres-servers stage-postgres deb-postgres test-postgres test-staged-postgres
postgres-servers: $(PG_XLOCALE)
	@$(if $(PG_TEST_CONFIGS),scripts/postgres.sh fetch $(BUILD)/postgres/server $(PG_TEST_MAJORS))

# The tests and the benchmark lay this folder over a copy of the server, and leave the server alone.
PG_STAGED := $(abspath $(BUILD))/postgres/staged$(PG_MAJOR)
stage-postgres:
	@rm -rf '$(PG_STAGED)'
	@$(MAKE) install-postgres DESTDIR='$(PG_STAGED)'

deb-postgres: stage-postgres
	@SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) scripts/postgres.sh deb '$(PG_STAGED)' $(PG_RELEASE) $(VERSION) \
	  $(call quoted,$(DIST_FOLDER))

test-postgres:
	@$(INSTALL_PACKAGES) build blas dataset python
	@$(MAKE) postgres-servers $(VENV)/postgres.installed
	@for pg_config in $(or $(PG_TEST_CONFIGS),'$(PG_CONFIG)'); do \
	  $(MAKE) test-staged-postgres PG_CONFIG="$$pg_config" $(if $(PG_TEST_CONFIGS),,PG_TOPICS_17=) || exit; \
	done

# NumPy's idle threads would spin, and take processors from the server.
test-staged-postgres: stage-postgres
	@'$(PG_CONFIG)' --version
	@OPENBLAS_NUM_THREADS=1 GPUANN_PG_CONFIG='$(PG_CONFIG)' GPUANN_PG_STAGED='$(PG_STAGED)' \
	  $(VENV)/bin/python -m pytest $(or $(PG_TOPICS_$(PG_MAJOR):%=tests/postgres/test_%.py),tests/postgres)
