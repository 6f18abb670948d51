# Finds the CUDA toolkit. Sets HAVE_CUDA and the rule for .cu files, or else WHY_NO_CUDA.

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC_RELEASE := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9.]*\).*/\1/p'))
OLDEST_CUDA := 12.1

ifeq ($(NVCC),)
WHY_NO_CUDA := $(if $(filter file,$(origin NVCC)),nvcc was not found,NVCC is empty)
else ifeq ($(NVCC_RELEASE),)
WHY_NO_CUDA := $(NVCC) is not a working nvcc
else ifeq ($(shell printf '%s\n' $(OLDEST_CUDA) $(NVCC_RELEASE) | sort -C -V && echo recent),)
WHY_NO_CUDA := $(NVCC) is from CUDA $(NVCC_RELEASE), and gpuann needs CUDA $(OLDEST_CUDA) or later
else
HAVE_CUDA := 1

# Ampere, Ada, Hopper, and Blackwell's two families, as far as this nvcc knows them. Code for one
# architecture also runs on the later ones of its family: 80 on 86, and 100 on 103.
KNOWN_ARCHS := $(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code))
ARCHS := $(or $(CUDA_ARCHS),$(filter $(KNOWN_ARCHS) $(KNOWN_ARCHS:%=%a),80 89 90a 100 120))

# Ada needs nothing that Ampere lacks, so the two share the slow first half of the compilation.
gencode = -gencode arch=compute_$(1:89=80),code=sm_$(1)

# The driver compiles PTX for any later card, so the oldest architecture's serves the most. It must
# be generic: that of a suffixed one, such as 90a, runs on no other.
PTX_ARCH := $(patsubst 89,80,$(shell printf '%s\n' $(ARCHS) | tr -d af | sort -n | head -n 1))

# Toolkits are laid out in several ways; nvcc's dry run tells where its own files are.
toolkit_flags = $(shell $(NVCC) --dryrun -x cu -c /dev/null 2>&1 | sed -n 's/^.. $(1)=//p' | tr -d '"')
CUDA_INCLUDE := $(patsubst -I%,-isystem %,$(call toolkit_flags,INCLUDES))
CUDA_LIBS := $(call toolkit_flags,LIBRARIES) -lcudart_static -ldl -lrt

COMPILE_CU = $(NVCC) $(LANGUAGE) -MMD -MP -O3 --expt-relaxed-constexpr -Xcompiler -fPIC,-Wall \
  -Xfatbin -compress-all -Xptxas -v $(if $(WERROR),-Werror all-warnings) \
  $(foreach arch,$(ARCHS),$(call gencode,$(arch))) \
  -gencode arch=compute_$(PTX_ARCH),code=compute_$(PTX_ARCH) $(CPPFLAGS) $(NVCCFLAGS)

# What ptxas says of each kernel's registers is kept for `make report-spills`, and the rest is shown.
KERNEL_FIGURES := '^ptxas info +: ([0-9]+ bytes|Compil|Function|Used)|bytes stack frame'
$(BUILD)/obj/%.cu.o: %.cu $(call setting,COMPILE_CU)
	@$(call announce,$<)
	@mkdir -p $(@D)
	$(COMPILE_CU) -c $< -o $@ 2>$@.log || { grep -vE $(KERNEL_FIGURES) $@.log >&2; exit 1; }
	@grep -vE $(KERNEL_FIGURES) $@.log >&2 || true
endif
