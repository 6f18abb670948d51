# libFuzzer programs for the parsers. `make fuzz` builds them with Clang, in a folder of their own.
# Each also has a twin with a plain main, which replays the seeds in the address sanitizer's build.

FUZZERS ?= native faiss encoded predicates vectors sqlite
FUZZ_SECONDS ?= 600
FUZZ_CXX ?= clang++
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

INDEX_FUZZER_INPUTS := $(call objects,tests/fuzz/loading.cpp) $(HOST_OBJECTS) $(NO_CUDA_OBJECTS) -ldl
FUZZ_INPUTS_native := $(call objects,tests/fuzz/native.cpp) $(INDEX_FUZZER_INPUTS)
FUZZ_INPUTS_faiss := $(call objects,tests/fuzz/faiss.cpp) $(INDEX_FUZZER_INPUTS)
FUZZ_INPUTS_encoded := $(call objects,tests/fuzz/encoded.cpp) $(INDEX_FUZZER_INPUTS)
FUZZ_INPUTS_sqlite := $(call objects,tests/fuzz/sqlite.cpp) $(HOST_OBJECTS) $(NO_CUDA_OBJECTS) \
  $(filter-out %/library.c.o,$(SQLITE_OBJECTS)) -lsqlite3 -ldl
FUZZ_INPUTS_vectors := $(call objects,tests/fuzz/vectors.cpp $(call units,cli/files)) $(READER_LIBS)
FUZZ_SUPPORT := $(patsubst %,tests/support/%.cpp,attributes buffer data driver handles verdict)
FUZZ_INPUTS_predicates := $(call objects,tests/fuzz/predicates.cpp $(FUZZ_SUPPORT)) \
  $(HOST_OBJECTS) $(NO_CUDA_OBJECTS) -ldl
$(foreach name,$(FUZZERS), \
  $(eval REPLAY_INPUTS_$(name) := $(call objects,tests/fuzz/replay.cpp) $(FUZZ_INPUTS_$(name))) \
  $(eval $(call program,$(BUILD)/bin/replay_$(name),REPLAY_INPUTS_$(name))) \
  $(eval FUZZ_INPUTS_$(name) += -fsanitize=fuzzer) \
  $(eval $(call program,$(BUILD)/bin/fuzz_$(name),FUZZ_INPUTS_$(name))))

# Counting the branches of the arithmetic would only slow it down.
$(call objects,$(call sources,cpu/simd,*.cpp)): EXTRA_FLAGS := $(FUZZ_KERNEL_FLAGS)

.PHONY: fuzz fuzz-seeds fuzzers replayers
fuzz:
	@$(INSTALL_PACKAGES) build python fuzz
	@$(MAKE) fuzz-seeds
	@$(MAKE) fuzzers BUILD=$(BUILD)/fuzz NVCC= CXX='$(FUZZ_CXX)' CXXFLAGS='$(FUZZ_FLAGS)' \
	  FUZZ_KERNEL_FLAGS=-fno-sanitize=fuzzer-no-link
	@scripts/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

fuzz-seeds: python-library $(VENV)/test.installed
	@PYTHONPATH=bindings/python GPUANN_LIBRARY=$(LIBRARY) $(VENV)/bin/python tests/fuzz/seeds.py $(BUILD)/fuzz/seeds

fuzzers: $(FUZZERS:%=$(BUILD)/bin/fuzz_%)
replayers: $(FUZZERS:%=$(BUILD)/bin/replay_%)
