/* Uses the library without linking to it, as a database does: one dlsym gives every function.
 *
 *   cc dlopen.c $(pkg-config --cflags gpuann) -ldl && ./a.out [path of libgpuann.so]
 */
#include <dlfcn.h>
#include <gpuann.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 5000, DIMENSION = 16, WANTED = 1234 };

static float vectors[ROWS][DIMENSION];

static const gpuann_api* open_gpuann(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, "gpuann_get_api") : NULL;
  if (!symbol) {
    fprintf(stderr, "%s\n", dlerror());
    return NULL;
  }
  gpuann_get_api_fn get_api;
  memcpy(&get_api, &symbol, sizeof get_api); /* ISO C has no cast to a function pointer */
  const gpuann_api* api = get_api(GPUANN_API_VERSION);
  if (!api) fprintf(stderr, "%s is older than the header\n", path);
  return api;
}

int main(int argc, char** argv) {
  const gpuann_api* api = open_gpuann(argc > 1 ? argv[1] : "libgpuann.so.1");
  if (!api) return EXIT_FAILURE;

  for (int row = 0; row < ROWS; ++row) {
    for (int i = 0; i < DIMENSION; ++i) vectors[row][i] = (float)rand() / (float)RAND_MAX;
  }

  /* A failed call leaves nothing to free, and destroying NULL is harmless. */
  gpuann_error error;
  gpuann_context* context = NULL;
  gpuann_index* index = NULL;
  int64_t id = -1;
  float distance = 0;
  const int failed = api->context_create("auto", NULL, &context, &error) ||
                     api->index_create(context, DIMENSION, NULL, &index, &error) ||
                     api->index_train(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, &error) ||
                     api->index_add(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, NULL, &error) ||
                     api->index_search(index, vectors[WANTED], GPUANN_TYPE_F32, 1, 1, NULL, &id,
                                       &distance, NULL, NULL, &error);
  api->index_destroy(index);
  api->context_destroy(context);

  if (failed) {
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
  }
  printf("gpuann %s: the nearest row to row %d is row %lld\n", api->version(), WANTED,
         (long long)id);
  return id == WANTED ? EXIT_SUCCESS : EXIT_FAILURE;
}
