BUILD ?= build
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCHS ?= 80 90a 100 120
CXXFLAGS ?= -O2

SONAME := libgpuann.so.0
LIBRARY := $(BUILD)/lib/libgpuann.so
WARNINGS := -Wall -Wextra -Wshadow -Werror
LIBRARY_FLAGS := -std=c++20 -I. -Iinclude -MMD -MP

sources = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))

LIBRARY_SOURCES := $(call sources,src cpu,*.cpp)
ifeq ($(NVCC),)
LIBRARY_SOURCES += cuda/absent.cpp
else
CUDA_HOME ?= $(abspath $(dir $(realpath $(NVCC)))..)
LIBRARY_SOURCES += $(filter-out cuda/absent.cpp,$(call sources,cuda,*.cpp)) $(call sources,cuda,*.cu)
CUDA_INCLUDE := -isystem $(CUDA_HOME)/include
CUDA_LIBS := -L$(CUDA_HOME)/lib64 -lcudart_static
endif
LIBRARY_OBJECTS := $(LIBRARY_SOURCES:%=$(BUILD)/obj/%.o)

all: $(LIBRARY)

$(BUILD)/obj/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(LIBRARY_FLAGS) $(if $(filter cuda/%,$<),$(CUDA_INCLUDE)) -fPIC $(WARNINGS) $(CXXFLAGS) -c $< -o $@

$(BUILD)/obj/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) $(LIBRARY_FLAGS) -O3 --expt-relaxed-constexpr -Werror all-warnings -Xcompiler -fPIC,-Wall \
	  $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) $(NVCCFLAGS) -c $< -o $@

$(LIBRARY): $(LIBRARY_OBJECTS) src/exports.map
	@mkdir -p $(@D)
	$(CXX) -shared $(LIBRARY_OBJECTS) $(CUDA_LIBS) -static-libstdc++ -static-libgcc -pthread -ldl -lrt \
	  -Wl,-soname,$(SONAME),--version-script=src/exports.map,--exclude-libs,ALL,-z,nodelete,-z,defs \
	  $(LDFLAGS) -o $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

-include $(LIBRARY_OBJECTS:.o=.d)
