/* Saves an index, loads it on another device, and moves it back without a file. */
#include "example.h"

int main(void) {
  gpuann_context* best = open_context("auto");
  gpuann_context* cpu = open_context("cpu");
  gpuann_index* built = sample_index(best, NULL);

  /* The first call gives the size. There are also forms for a path, and for callbacks. */
  uint64_t size;
  check(gpuann_index_save_memory(built, GPUANN_FORMAT_NATIVE, NULL, 0, &size, NULL, &error));
  unsigned char* saved = malloc(size);
  if (!saved) return EXIT_FAILURE;
  check(gpuann_index_save_memory(built, GPUANN_FORMAT_NATIVE, saved, size, &size, NULL, &error));
  printf("%d rows take %llu bytes\n", ROWS, (unsigned long long)size);

  gpuann_index* loaded;
  check(gpuann_index_load_memory(cpu, saved, size, NULL, &loaded, NULL, &error));
  expect(finds_sample(loaded, NULL), "the loaded index answers on the CPU");

  /* Loading and copying can change how an index is held. */
  gpuann_index_options options = {.struct_size = sizeof options,
                                  .id_storage = GPUANN_IDS_DEVICE_32};
  gpuann_index* moved;
  check(gpuann_index_copy(loaded, best, &options, &moved, NULL, &error));
  expect(finds_sample(moved, NULL), "its copy answers on the first device");

  saved[size / 2] ^= 1;
  gpuann_index* damaged;
  expect(gpuann_index_load_memory(cpu, saved, size, NULL, &damaged, NULL, &error) ==
             GPUANN_CORRUPT_DATA,
         "one changed bit is noticed");

  free(saved);
  gpuann_index_destroy(moved);
  gpuann_index_destroy(loaded);
  gpuann_index_destroy(built);
  gpuann_context_destroy(cpu);
  gpuann_context_destroy(best);
  return EXIT_SUCCESS;
}
