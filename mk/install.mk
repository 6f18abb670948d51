# Installs the library, its header, its pkg-config file and the command line.

PREFIX ?= /usr/local
FULL_PREFIX = $(shell realpath --canonicalize-missing --no-symlinks '$(PREFIX:~/%=$(HOME)/%)')
DESTINATION = $(DESTDIR)$(FULL_PREFIX)

.PHONY: install
install: all
	install -D -m 755 $(CLI) '$(DESTINATION)/bin/gpuann'
	install -D -m 644 include/gpuann.h '$(DESTINATION)/include/gpuann.h'
	install -D -m 755 $(BUILD)/lib/$(SONAME) '$(DESTINATION)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(DESTINATION)/lib/libgpuann.so'
	install -D -m 644 pkgconfig/gpuann.pc.in '$(DESTINATION)/lib/pkgconfig/gpuann.pc'
	sed -i -e 's|@PREFIX@|$(FULL_PREFIX)|' -e 's|@VERSION@|$(VERSION)|' \
	  '$(DESTINATION)/lib/pkgconfig/gpuann.pc'
