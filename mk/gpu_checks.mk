# Checks of the CUDA back end: on a GPU, and what can be told without one.

.PHONY: test-gpu gpu-test-programs cuda-objects report-spills check-oldest-cuda
REQUIRE_CUDA = $(if $(HAVE_CUDA),,$(error `make $@` needs CUDA: $(WHY_NO_CUDA)))

test-gpu:
	@$(REQUIRE_CUDA)$(INSTALL_PACKAGES) build test python
	@$(MAKE) gpu-test-programs $(VENV)/test.installed
	@scripts/test_gpu.sh $(BUILD)

# make expands a whole recipe before it runs any line, so the hash is taken before the build, and an
# edit during the build leaves a stamp that does not match.
gpu-test-programs:
	@$(REQUIRE_CUDA)$(MAKE) all $(ABI_TESTS) $(FAULT_TESTS)
	@scripts/gpu_record.sh stamp $(BUILD) $(shell scripts/gpu_record.sh hash)

cuda-objects: $(CUDA_OBJECTS)
	@$(REQUIRE_CUDA)

report-spills: cuda-objects
	@python3 scripts/report_spills.py $(addsuffix .log,$(filter %.cu.o,$(CUDA_OBJECTS)))

# The toolkit brings its own CUB. 80 and 90a take the kernels' two code paths, mma.sync and wgmma.
# PTX is asked for the first of them as it stands, which saves compiling once more.
OLDEST_ARCHS ?= 80 90a
OLDEST_BUILD := $(BUILD)/cuda$(OLDEST_CUDA)
check-oldest-cuda:
	@scripts/conda.sh $(OLDEST_BUILD)/toolkit cuda-version=$(OLDEST_CUDA) cuda-nvcc-impl libcublas-dev
	@$(MAKE) cuda-objects BUILD=$(OLDEST_BUILD) NVCC=$(OLDEST_BUILD)/toolkit/bin/nvcc \
	  CUDA_ARCHS='$(OLDEST_ARCHS)' PTX_ARCH=$(firstword $(OLDEST_ARCHS)) CXXFLAGS=-O0
