# The tarball: an installed prefix, with the bindings, the examples and the docs.

DIST_NAME := gpuann-$(VERSION)-linux-$(shell uname -m)$(if $(HAVE_CUDA),,-cpu)
DIST_FOLDER ?= $(BUILD)
STAGED := $(BUILD)/dist/$(DIST_NAME)

# In a git checkout, files that git does not track stay out. Python has its wheel.
SHIPPED_FOLDERS := bindings docs examples
SHIPPED = $(filter-out bindings/python/%,$(or $(shell git ls-files $(SHIPPED_FOLDERS) 2>/dev/null), \
  $(shell find $(SHIPPED_FOLDERS) -name target -prune -o -type f -print)))

# Nothing of the time, the user or the umask reaches the tarball. Stripping drops the names of
# nvcc's temporary files, and keeps those of the functions.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y include/gpuann.h)
TAR_FLAGS = --format=gnu --sort=name --mtime=@$(SOURCE_DATE_EPOCH) --owner=0 --group=0 \
  --numeric-owner --mode=a=rX,u+w,a-s --use-compress-program='gzip --no-name'

.PHONY: dist
dist: binaries descriptions
	@rm -rf $(BUILD)/dist
	$(call install_into,$(STAGED))
	strip --strip-debug $(addprefix $(STAGED)/,$(call in_prefix,$(BINARIES)))
	@cp --parents $(SHIPPED) $(STAGED)
	@cp packaging/README.md $(STAGED)
	@mkdir -p $(call quoted,$(DIST_FOLDER))
	tar --create $(TAR_FLAGS) --file $(call quoted,$(DIST_FOLDER)/$(DIST_NAME).tar.gz) \
	  --directory $(BUILD)/dist $(DIST_NAME)
	@rm -rf $(BUILD)/dist
	@echo Wrote $(call quoted,$(DIST_FOLDER)/$(DIST_NAME).tar.gz)
