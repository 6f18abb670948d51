#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for dladdr */
#endif

#include "plugins/common/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char kLibraryName[] = "libgpuann.so.1";

/* Writes to `path`, of PATH_MAX bytes, where the library would be if it lay beside this module. */
static int path_beside_module(char* path) {
  Dl_info module;
  if (!dladdr(kLibraryName, &module) || !realpath(module.dli_fname, path)) return 0;
  const size_t folder_length = (size_t)(strrchr(path, '/') - path) + 1;
  if (folder_length + sizeof kLibraryName > PATH_MAX) return 0;
  memcpy(path + folder_length, kLibraryName, sizeof kLibraryName);
  return 1;
}

static const gpuann_api* get_table(void* library, const char* path, gpuann_error* error) {
  void* symbol = dlsym(library, "gpuann_get_api");
  gpuann_get_api_fn get_api;
  memcpy(&get_api, &symbol, sizeof get_api); /* ISO C has no cast to a function pointer */
  const gpuann_api* api = get_api ? get_api(GPUANN_API_VERSION) : NULL;
  if (!api) {
    snprintf(error->message, sizeof error->message,
             "%.400s is not the gpuann library, or is older than %s", path, GPUANN_VERSION);
    dlclose(library);
  }
  return api;
}

const gpuann_api* plugin_open_library(gpuann_error* error) {
  char beside[PATH_MAX];
  const int is_beside = path_beside_module(beside) && access(beside, F_OK) == 0;
  const char* path = is_beside ? beside : kLibraryName;
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library) return get_table(library, path, error);

  snprintf(error->message, sizeof error->message,
           "cannot load %s, which belongs in the plugin's folder: %s", kLibraryName, dlerror());
  return NULL;
}
