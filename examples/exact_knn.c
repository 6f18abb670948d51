/* Exact search in two ways: one call on the caller's vectors, and a flat index that keeps them. */
#include "example.h"

int main(void) {
  gpuann_context* context = open_context("auto");
  const float* vectors = sample_vectors();

  int64_t ids[QUERIES][K];
  float distances[QUERIES][K];
  check(gpuann_knn(context, DIMENSION, vectors, GPUANN_TYPE_F32, ROWS, vectors, GPUANN_TYPE_F32,
                   QUERIES, K, NULL, ids[0], distances[0], NULL, NULL, &error));
  expect(each_found_itself(ids) && distances[0][0] == 0, "each row is nearest to itself");

  /* For vectors that are searched again and again. A flat index needs no training. */
  gpuann_index_options options = {.struct_size = sizeof options, .kind = GPUANN_KIND_FLAT};
  gpuann_index* index;
  check(gpuann_index_create(context, DIMENSION, &options, &index, &error));
  check(gpuann_index_add(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, NULL, &error));
  expect(finds_sample(index, NULL), "the flat index finds the same");

  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
