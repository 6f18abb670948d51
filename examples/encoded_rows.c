/* Rebuilds an index from what a host with its own log would keep: a model and encoded rows. */
#include "example.h"

static void* allocate(uint64_t bytes) {
  void* memory = malloc(bytes);
  if (!memory) exit(EXIT_FAILURE);
  return memory;
}

int main(void) {
  gpuann_context* context = open_context("auto");
  const float* vectors = sample_vectors();
  gpuann_index* encoder;
  check(gpuann_index_create(context, DIMENSION, NULL, &encoder, &error));
  check(gpuann_index_train(encoder, vectors, GPUANN_TYPE_F32, ROWS, NULL, &error));

  uint64_t size;
  check(gpuann_index_save_memory(encoder, GPUANN_FORMAT_MODEL, NULL, 0, &size, NULL, &error));
  void* model = allocate(size);
  check(gpuann_index_save_memory(encoder, GPUANN_FORMAT_MODEL, model, size, &size, NULL, &error));

  /* A row is an id, a list and a code. With `refine` on it would have a stored vector too.
   * The log also has the model's fingerprint, so that an index with another refuses the rows. */
  gpuann_index_info info = {.struct_size = sizeof info};
  check(gpuann_index_get_info(encoder, &info, NULL, &error));
  static int64_t ids[ROWS];
  static uint32_t lists[ROWS];
  uint8_t* codes = allocate((uint64_t)ROWS * info.code_bytes);
  for (int row = 0; row < ROWS; ++row) ids[row] = row;
  check(gpuann_index_encode(encoder, vectors, GPUANN_TYPE_F32, ROWS, lists, codes, NULL, NULL,
                            &error));
  gpuann_index_destroy(encoder);

  /* With `replace` on, it does no harm to replay the log twice. */
  gpuann_index* index;
  check(gpuann_index_load_memory(context, model, size, NULL, &index, NULL, &error));
  for (int replay = 0; replay < 2; ++replay) {
    check(gpuann_index_add_encoded_checked(index, info.model_fingerprint, lists, codes, NULL, ROWS,
                                           ids, NULL, NULL, GPUANN_ON, NULL, NULL, &error));
  }
  check(gpuann_index_get_info(index, &info, NULL, &error));
  expect(info.rows == ROWS, "each row is there once");
  expect(finds_sample(index, NULL), "the rebuilt index answers");

  free(codes);
  free(model);
  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
