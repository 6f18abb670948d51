# The tasks that set a machine up as they go. Each installs packages first, and only then builds.

VENV := $(BUILD)/venv
INSTALL_PACKAGES := CXX='$(CXX) $(CPPFLAGS)' scripts/packages.sh install

# Two tasks must not install or build at once. The makes that they start are still parallel.
ifneq ($(filter demo test test-postgres test-sanitizers lint fuzz,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

.PHONY: demo test lint check-format check-python check-tidy
demo:
	@$(INSTALL_PACKAGES) build blas dataset
	@$(MAKE) all
	@scripts/demo.sh $(BUILD)

test:
	@$(INSTALL_PACKAGES) build blas dataset test python
	@$(MAKE) test-programs $(VENV)/test.installed
	@scripts/run_tests.sh $(BUILD)

lint:
	@$(INSTALL_PACKAGES) build test python lint
	@$(MAKE) --keep-going check-format check-python check-tidy

$(VENV)/pyvenv.cfg:
	python3 -m venv $(VENV)

$(VENV)/%.installed: scripts/requirements-%.txt $(VENV)/pyvenv.cfg
	@echo 'Installing into $(VENV) with pip:' $$(grep -v '^#' $<)
	@$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

CODE_FOLDERS := bench cli cpu cuda examples include src tests

check-format:
	@clang-format --dry-run --Werror \
	  $(foreach type,c h cpp hpp cu cuh,$(call sources,$(CODE_FOLDERS),*.$(type)))

check-python: $(VENV)/lint.installed
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

# Debian's clang is older than the CUDA headers and cannot parse .cu files. For those, nvcc's
# warnings stand in, which WERROR=1 turns into errors.
TIDY_SOURCES := $(EXAMPLE_SOURCES) $(filter-out $(if $(HAVE_CUDA),,$(CUDA_INJECTION)), \
  $(call sources,bench cli cpu src tests $(if $(HAVE_CUDA),cuda),*.cpp))
check-tidy: $(TIDY_SOURCES:%=tidy/%)

tidy/%: % FORCE
	@echo clang-tidy $<
	@clang-tidy --quiet $< -- $(if $(filter %.c,$<),$(C_LANGUAGE),$(LANGUAGE)) $(CUDA_INCLUDE) \
	  $(CPPFLAGS) -fno-caret-diagnostics
