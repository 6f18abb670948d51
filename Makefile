# make                the library, the command line, the SQLite plugin and what Python loads
# make library, make cli, make sqlite
# make install        honours PREFIX and DESTDIR, as does `make uninstall`
# make dist           a tarball that can be unpacked anywhere
# make postgres       the PostgreSQL plugin, for the server of PG_CONFIG
# make install-postgres, make uninstall-postgres
# make deb-postgres   the same files as a .deb
# make python         what the Python package loads; `make wheel` packs it
# make examples
# make bench          what `python3 -m bench` loads
# make test-programs  all that scripts/run_tests.sh runs, for carrying to another machine
# make check-abi      fails unless the header and the library keep all that was released
# make report-spills  the kernels that spill registers
# make gpu-test-programs  all that scripts/test_gpu.sh runs, for carrying to a GPU machine
# make clean
#
# Only these install the packages that they lack, after saying so:
# make demo           builds for this machine alone, then indexes and searches Fashion-MNIST
# make test
# make test-postgres  against servers from conda-forge, or a copy of PG_CONFIG's
# make test-sqlite
# make test-sanitizers
# make test-gpu       the GPU's tests and compute-sanitizer; records the sources that passed
# make check-oldest-cuda  compiles cuda/ with the oldest toolkit, from conda-forge
# make lint
# make fuzz           ten minutes for each parser
#
# NVCC= builds the CPU alone, CUDA_ARCHS=90a one architecture, and WERROR=1 fails on a warning.

BUILD ?= build

# Use every processor, unless the command line has its own -j or cleans.
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

.PHONY: all clean
all: library cli sqlite

include mk/rules.mk mk/units.mk mk/cuda.mk mk/library.mk mk/programs.mk mk/abi.mk
include mk/sqlite.mk mk/postgres.mk mk/install.mk mk/dist.mk mk/bindings.mk mk/python.mk
include mk/tasks.mk mk/lint.mk mk/sanitizers.mk mk/fuzz.mk mk/gpu_checks.mk

clean:
	rm -rf $(BUILD)
