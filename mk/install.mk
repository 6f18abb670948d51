PREFIX ?= /usr/local
DESTINATION = $(DESTDIR)$(abspath $(PREFIX))

.PHONY: install
install: all
	install -D -m 755 $(CLI) '$(DESTINATION)/bin/gpuann'
	install -D -m 644 include/gpuann.h '$(DESTINATION)/include/gpuann.h'
	install -D -m 755 $(BUILD)/lib/$(SONAME) '$(DESTINATION)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(DESTINATION)/lib/libgpuann.so'
