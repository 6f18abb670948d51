/* Replaces, removes and reads back rows. */
#include "example.h"

int main(void) {
  gpuann_context* context = open_context("auto");
  gpuann_index_options options = {.struct_size = sizeof options, .refine = GPUANN_ON};
  gpuann_index* index = sample_index(context, &options);
  const float* vectors = sample_vectors();

  /* Id 7 gets another vector, and id 9000 is new. */
  const int64_t upserted[] = {7, 9000};
  int64_t replaced;
  check(gpuann_index_upsert(index, vectors, GPUANN_TYPE_F32, 2, upserted, &replaced, NULL, &error));
  expect(replaced == 1, "one of the two rows replaced an old one");

  const int64_t unwanted[] = {0, 123456};
  int64_t removed;
  check(gpuann_index_remove(index, unwanted, 2, &removed, NULL, &error));
  expect(removed == 1, "an absent id is no error");

  const int64_t wanted[] = {7, 0};
  float read[2][DIMENSION];
  uint8_t found[2];
  check(gpuann_index_read(index, wanted, 2, read[0], found, NULL, &error));
  int equal = 0;
  for (int i = 0; i < DIMENSION; ++i) equal += read[0][i] == vectors[i];
  expect(found[0] && equal == DIMENSION, "id 7 has its new vector");
  expect(!found[1], "id 0 is gone");

  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
