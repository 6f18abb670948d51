/* Asks a search how long it took, and where the GPU's time went. */
#include "example.h"

int main(void) {
  gpuann_context* context = open_context("auto");
  gpuann_index* index = sample_index(context, NULL);

  gpuann_timings timings = {.struct_size = sizeof timings};
  gpuann_call_options call = {.struct_size = sizeof call, .timings = &timings};
  expect(finds_sample(index, &call) && timings.wall_seconds > 0, "the search was timed");

  /* On the CPU, the stages are all zero. */
  printf("wall     %8.1f us\n", 1e6 * timings.wall_seconds);
  printf("transfer %8.1f us\n", 1e6 * timings.gpu_seconds[GPUANN_STAGE_TRANSFER]);
  printf("coarse   %8.1f us\n", 1e6 * timings.gpu_seconds[GPUANN_STAGE_COARSE]);
  printf("scan     %8.1f us\n", 1e6 * timings.gpu_seconds[GPUANN_STAGE_SCAN]);
  printf("select   %8.1f us\n", 1e6 * timings.gpu_seconds[GPUANN_STAGE_SELECT]);

  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
