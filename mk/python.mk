# What the Python package loads. `pip install .` makes this target, and packs the three libraries.

PYTHON_INTERRUPTS := $(BUILD)/lib/gpuann_python.so
$(PYTHON_INTERRUPTS): bindings/python/interrupt.c include/gpuann.h $(call setting,BUILD_C) | $(LIBRARY)
	$(BUILD_C) -shared -fPIC $< -L$(BUILD)/lib -lgpuann -Wl,-rpath,'$$ORIGIN' -o $@

.PHONY: python python-library wheel
python-library: $(LIBRARY) $(PYTHON_INTERRUPTS)
python: python-library $(SQLITE_PLUGIN)
all: python

wheel: python
	GPUANN_BUILD='$(abspath $(BUILD))' python3 -m pip wheel --no-deps --wheel-dir $(call quoted,$(DIST_FOLDER)) .
