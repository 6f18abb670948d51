/* An index that starts empty and exact, and is trained whenever it says so. */
#include "example.h"

int main(void) {
  gpuann_context* context = open_context("auto");
  gpuann_index_options options = {.struct_size = sizeof options, .refine = GPUANN_ON};
  gpuann_index* index;
  check(gpuann_index_create(context, DIMENSION, &options, &index, &error));

  gpuann_index_info info = {.struct_size = sizeof info};
  for (int batch = 0; batch < 9; ++batch) {
    check(gpuann_index_add(index, sample_vectors(), GPUANN_TYPE_F32, ROWS, NULL, NULL, &error));
    check(gpuann_index_get_info(index, &info, NULL, &error));
    if (!info.training_due) continue;

    /* A server would do this in the background: other threads can search meanwhile. */
    check(gpuann_index_retrain(index, NULL, NULL, &error));
    check(gpuann_index_get_info(index, &info, &options, &error));
    printf("trained at %lld rows, with %d lists\n", (long long)info.rows, options.lists);
  }
  expect(info.trained && !info.training_due, "the model suits the rows");
  expect(finds_sample(index, NULL), "the first rows are still found");

  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
