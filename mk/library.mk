# libgpuann.so, which needs only glibc and exports only gpuann_*.

VERSION := $(shell sed -n 's/^.define GPUANN_VERSION "\(.*\)"/\1/p' include/gpuann.h)
SONAME := libgpuann.so.$(firstword $(subst ., ,$(VERSION)))
LIBRARY := $(BUILD)/lib/libgpuann.so

# Only the demo and the sanitizers' builds take these as units.
HOST_SOURCES := $(if $(AS_UNITS),$(call units,src cpu),$(call sources,src cpu,*.cpp))
HOST_OBJECTS := $(call objects,$(HOST_SOURCES))
NO_CUDA_OBJECTS := $(call objects,cuda/absent.cpp)
ifdef HAVE_CUDA
CUDA_OBJECTS := $(call objects,$(call sources,cuda,*.cu) $(call sources,cuda,*.cpp))
CUDA_OBJECTS := $(filter-out $(NO_CUDA_OBJECTS),$(CUDA_OBJECTS))
$(CUDA_OBJECTS): EXTRA_FLAGS := $(CUDA_INCLUDE)
$(CUDA_OBJECTS): $(call setting,CUDA_INCLUDE)
endif
LIBRARY_OBJECTS := $(or $(CUDA_OBJECTS),$(NO_CUDA_OBJECTS)) $(HOST_OBJECTS)

STATIC_RUNTIME := -static-libstdc++ -static-libgcc
LINK_LIBRARY = $(LINK) -shared $(LIBRARY_OBJECTS) $(CUDA_LIBS) $(STATIC_RUNTIME) \
  -ldl -Wl,-soname,$(SONAME),--version-script=src/exports.map,--exclude-libs,ALL \
  -Wl,--gc-sections,-z,nodelete,-z,defs

$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS) src/exports.map $(call setting,LINK_LIBRARY)
	@mkdir -p $(@D)
	$(LINK_LIBRARY) -o $@

$(LIBRARY): $(BUILD)/lib/$(SONAME) | $(foreach name,$(REMEMBERED),$(call setting,$(name)))
	ln -sf $(SONAME) $@

.PHONY: library
library: $(LIBRARY)
ifndef HAVE_CUDA
	@echo 'gpuann is built for the CPU alone: $(WHY_NO_CUDA).'
endif
