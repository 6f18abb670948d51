/* Preloaded, it makes one of the plugin's own allocations fail. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

void* __libc_malloc(size_t size);

/* Which of the next allocations fails, counting from 1. It is 0 once that has happened. */
int allocations_to_failure;

static int is_in_plugin(const void* code) {
  Dl_info module;
  return dladdr(code, &module) && strstr(module.dli_fname, "gpuann_sqlite");
}

void* malloc(size_t size) {
  const int counts = allocations_to_failure > 0 && is_in_plugin(__builtin_return_address(0));
  return counts && --allocations_to_failure == 0 ? NULL : __libc_malloc(size);
}
