# libFuzzer programs for the parsers. `make fuzz` builds them with Clang, in a folder of their own.

FUZZERS ?= native faiss vectors
FUZZ_SECONDS ?= 600
FUZZ_CXX ?= clang++
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

INDEX_FUZZER_INPUTS := $(call objects,tests/fuzz/loading.cpp) $(HOST_OBJECTS) $(NO_CUDA_OBJECTS) -ldl
FUZZ_INPUTS_native := $(call objects,tests/fuzz/native.cpp) $(INDEX_FUZZER_INPUTS)
FUZZ_INPUTS_faiss := $(call objects,tests/fuzz/faiss.cpp) $(INDEX_FUZZER_INPUTS)
FUZZ_INPUTS_vectors := $(call objects,tests/fuzz/vectors.cpp $(call sources,cli/files,*.cpp)) -lz
$(foreach name,$(FUZZERS),$(eval FUZZ_INPUTS_$(name) += -fsanitize=fuzzer) \
  $(eval $(call program,$(BUILD)/bin/fuzz_$(name),FUZZ_INPUTS_$(name))))

# Counting the branches of the arithmetic would only slow it down.
$(call objects,$(call sources,cpu/simd,*.cpp)): EXTRA_FLAGS := $(FUZZ_KERNEL_FLAGS)

.PHONY: fuzz fuzzers
fuzz:
	@$(INSTALL_PACKAGES) build python fuzz
	@$(MAKE) library $(VENV)/test.installed
	@$(MAKE) fuzzers BUILD=$(BUILD)/fuzz NVCC= CXX='$(FUZZ_CXX)' CXXFLAGS='$(FUZZ_FLAGS)' \
	  FUZZ_KERNEL_FLAGS=-fno-sanitize=fuzzer-no-link
	@PYTHONPATH=. GPUANN_LIBRARY=$(LIBRARY) $(VENV)/bin/python tests/fuzz/seeds.py $(BUILD)/fuzz/seeds
	@scripts/fuzz.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

fuzzers: $(FUZZERS:%=$(BUILD)/bin/fuzz_%)
