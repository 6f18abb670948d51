# The tasks that set a machine up as they go. Each installs packages first, and only then builds.

VENV := $(BUILD)/venv
INSTALL_PACKAGES := CXX='$(CXX) $(CPPFLAGS)' scripts/packages.sh install

# Two tasks must not install or build at once. The makes that they start are still parallel.
TASKS := demo test test-postgres test-sqlite test-sanitizers test-gpu lint fuzz
ifneq ($(filter $(TASKS),$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# The demo compiles as little as it can: by units, and only for this machine's cards, with the PTX
# that their code is made from. It has a folder of its own, lest `make install` take such a build.
# Within a unit, one file's names shadow another's, so it asks for no warnings.
DEMO_BUILD := $(BUILD)/demo
NO_CARD := nvidia-smi shows no card from Ampere on
for_archs = $(if $(1),CUDA_ARCHS='$(1)' PTX_ARCH=$(firstword $(1:89=80)),NVCC= WHY_NO_CUDA='$(NO_CARD)')
DEMO_CUDA = $(if $(HAVE_CUDA),$(if $(CUDA_ARCHS),,$(call for_archs,$(shell scripts/card_archs.sh $(ARCHS)))))
ifdef SHOW_PROGRESS
ALL_STEPS := $(words $(LIBRARY_OBJECTS) $(filter %.o,$(CLI_INPUTS)))
endif

.PHONY: demo test lint
demo:
	@$(INSTALL_PACKAGES) build blas dataset
	@$(MAKE) --silent library cli BUILD=$(DEMO_BUILD) AS_UNITS=1 WARNINGS= SHOW_PROGRESS=1 \
	  $(DEMO_CUDA)
	@scripts/demo.sh $(DEMO_BUILD)

test:
	@$(INSTALL_PACKAGES) build blas dataset test sqlite_shell bindings python
	@$(MAKE) test-programs $(VENV)/test.installed
	@$(MAKE) --output-sync test-bindings
	@scripts/run_tests.sh $(BUILD)

lint:
	@$(INSTALL_PACKAGES) build test bindings python lint
	@$(MAKE) --keep-going checks

$(VENV)/pyvenv.cfg:
	python3 -m venv $(VENV)

$(VENV)/%.installed: scripts/requirements-%.txt $(VENV)/pyvenv.cfg
	@echo 'Installing into $(VENV) with pip:' $$(grep -v '^#' $<)
	@$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
