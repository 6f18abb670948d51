# The ABI only grows. Each release that added to it has a folder in tests/abi/, with its header and
# a client of that header, which today's header and library are held to.

ABI_RELEASES := $(patsubst tests/abi/release-%,%,$(wildcard tests/abi/release-*))
ABI_CLIENTS := $(ABI_RELEASES:%=$(BUILD)/bin/abi_client_%)

$(ABI_CLIENTS): $(BUILD)/bin/abi_client_%: tests/abi/release-%/client.c \
  tests/abi/release-%/gpuann.h $(call setting,BUILD_C) | $(LIBRARY)
	@mkdir -p $(@D)
	$(BUILD_C) $< $(USE_LIBRARY) -o $@

.PHONY: check-abi $(ABI_RELEASES:%=check-abi-%)
check-abi: $(ABI_RELEASES:%=check-abi-%)

$(ABI_RELEASES:%=check-abi-%): check-abi-%: $(BUILD)/bin/abi_client_%
	@CC='$(CC)' python3 scripts/check_abi.py tests/abi/release-$*/gpuann.h include/gpuann.h \
	  $(LIBRARY)
	@$< $(BUILD)/abi_client_$*.index
