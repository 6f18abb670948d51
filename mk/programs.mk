# The command line, the examples and the test programs. Each lies one folder below $(BUILD) and
# finds the library at ../lib, so the build folder can be moved, or copied to another machine.

RPATH := -Wl,-rpath,'$$ORIGIN/../lib'
USE_LIBRARY := -L$(BUILD)/lib -lgpuann $(RPATH)

# $(call program,PATH,VARIABLE), where the variable holds the objects and the libraries.
define program
$(1): $$(filter %.o,$$($(2))) $$(call setting,$(2)) $$(call setting,LINK)
	@mkdir -p $$(@D)
	$$(LINK) $$($(2)) -o $$@
endef

CLI := $(BUILD)/bin/gpuann
# minizip is static, so that the command runs on a machine that lacks it.
READER_LIBS := -Wl,-Bstatic -lminizip -Wl,-Bdynamic -lz -ldl
CLI_UNITS := cli/files $(if $(AS_UNITS),cli/commands cli/bench)
CLI_SOURCES := $(call units,$(CLI_UNITS)) $(filter-out $(CLI_UNITS:%=%/%),$(call sources,cli,*.cpp))
CLI_INPUTS := $(call objects,$(CLI_SOURCES)) $(USE_LIBRARY) $(READER_LIBS)
$(eval $(call program,$(CLI),CLI_INPUTS))

# A sanitizer's build takes the tests' objects from the plain build, and compiles only the library.
TEST_BUILD ?= $(BUILD)
test_objects = $(1:%=$(TEST_BUILD)/obj/%.o)

# The tests of the ABI: everything in tests/ that is not a program of its own.
ABI_TESTS := $(BUILD)/bin/gpuann_tests
ABI_TEST_FOLDERS := $(filter-out $(addprefix tests/,cpu faults fuzz programs), \
  $(patsubst %/,%,$(sort $(dir $(wildcard tests/*/*.cpp)))))
ABI_TEST_SOURCES := $(call units,$(ABI_TEST_FOLDERS)) $(wildcard tests/*.cpp)
ABI_TEST_INPUTS := $(call test_objects,$(ABI_TEST_SOURCES)) $(USE_LIBRARY) -ldl
$(eval $(call program,$(ABI_TESTS),ABI_TEST_INPUTS))

# tests/cpu/ calls functions that the library does not export.
CPU_TESTS := $(BUILD)/bin/gpuann_cpu_tests
CPU_TEST_INPUTS := $(call test_objects,$(call units,tests/cpu)) \
  $(HOST_OBJECTS) $(NO_CUDA_OBJECTS) -ldl
$(eval $(call program,$(CPU_TESTS),CPU_TEST_INPUTS))

# tests/faults/ holds the library's objects, so as to stand between them and what they call. Each
# __wrap_ function that it defines takes the place of the function so named.
FAULT_TESTS := $(BUILD)/bin/gpuann_fault_tests
CUDA_INJECTION := tests/faults/cuda_injection.cpp
FAULT_SOURCES := $(filter-out $(if $(HAVE_CUDA),,$(CUDA_INJECTION)),$(wildcard tests/faults/*.cpp))
WRAPPED := $(shell sed -n 's/.* __wrap_\(\w*\).*/\1/p' $(FAULT_SOURCES))
FAULT_TEST_INPUTS := $(call test_objects,$(FAULT_SOURCES) tests/main.cpp $(call units,tests/support)) \
  $(LIBRARY_OBJECTS) $(CUDA_LIBS) $(STATIC_RUNTIME) $(WRAPPED:%=-Wl,--wrap=%) -ldl
$(call objects,$(CUDA_INJECTION)): EXTRA_FLAGS := $(CUDA_INCLUDE)
$(eval $(call program,$(FAULT_TESTS),FAULT_TEST_INPUTS))

# Each file in tests/programs/ is a process that tests start. It is linked to the library only if
# it calls it directly, so one that uses dlopen starts without it.
TEST_HELPERS := $(patsubst tests/programs/%.cpp,$(BUILD)/bin/%,$(wildcard tests/programs/*.cpp))
$(TEST_HELPERS): $(BUILD)/bin/%: $(call test_objects,tests/programs/%.cpp) $(call setting,LINK)
	@mkdir -p $(@D)
	$(LINK) $< -Wl,--as-needed $(USE_LIBRARY) -ldl -o $@

# The native threads of bench/, which finds this beside the library.
CALLERS := $(BUILD)/lib/bench_callers.so
CALLER_INPUTS := -shared $(call objects,bench/serving/callers.cpp) $(STATIC_RUNTIME) -Wl,--exclude-libs,ALL
$(eval $(call program,$(CALLERS),CALLER_INPUTS))

# Examples are strict C99. dlopen.c calls nothing in the library, and so is not linked to it.
EXAMPLE_SOURCES := $(wildcard examples/*.c $(if $(HAVE_CUDA),examples/cuda/*.c))
EXAMPLES := $(addprefix $(BUILD)/examples/,$(basename $(notdir $(EXAMPLE_SOURCES))))
C_LANGUAGE := -std=c99 -pedantic -Iinclude
BUILD_C = $(CC) $(C_LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
EXAMPLE_NEEDS := examples/example.h include/gpuann.h $(call setting,BUILD_C)

$(BUILD)/examples/%: examples/%.c $(EXAMPLE_NEEDS)
	@mkdir -p $(@D)
	$(BUILD_C) $< $(USE_LIBRARY) -ldl -o $@

$(BUILD)/examples/%: examples/cuda/%.c $(EXAMPLE_NEEDS)
	@mkdir -p $(@D)
	$(BUILD_C) $(CUDA_INCLUDE) $< $(USE_LIBRARY) $(CUDA_LIBS) -pthread -o $@

$(CLI) $(ABI_TESTS) $(TEST_HELPERS) $(EXAMPLES): | $(LIBRARY)
$(ABI_TESTS): | $(TEST_HELPERS)

.PHONY: bench cli examples doctests test-programs
bench: library python-library $(CALLERS)
cli: $(CLI)
examples: $(EXAMPLES)
doctests: $(ABI_TESTS) $(CPU_TESTS) $(FAULT_TESTS)
test-programs: all bench examples doctests
