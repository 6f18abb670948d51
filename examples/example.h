/* What the examples share, so that each shows only its own task. quickstart.c stands alone. */
#ifndef GPUANN_EXAMPLE_H
#define GPUANN_EXAMPLE_H

#include <gpuann.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 5000, DIMENSION = 16, QUERIES = 20, K = 5 };

static gpuann_error error;

static inline void check(gpuann_status status) {
  if (status == GPUANN_OK) return;
  fprintf(stderr, "%s: %s\n", gpuann_status_name(status), error.message);
  exit(EXIT_FAILURE);
}

static inline void expect(int holds, const char* claim) {
  printf("%s: %s\n", holds ? "ok" : "FAILED", claim);
  if (!holds) exit(EXIT_FAILURE);
}

/* ROWS x DIMENSION random values, the same ones at each call. */
static inline const float* sample_vectors(void) {
  static float values[ROWS * DIMENSION];
  srand(1);
  for (int i = 0; i < ROWS * DIMENSION; ++i) values[i] = (float)rand() / (float)RAND_MAX;
  return values;
}

static inline gpuann_context* open_context(const char* devices) {
  gpuann_context* context;
  check(gpuann_context_create(devices, NULL, &context, &error));
  return context;
}

/* An index of the sample vectors, made as in quickstart.c. */
static inline gpuann_index* sample_index(const gpuann_context* context,
                                         const gpuann_index_options* options) {
  const float* vectors = sample_vectors();
  gpuann_index* index;
  check(gpuann_index_create(context, DIMENSION, options, &index, &error));
  check(gpuann_index_train(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, &error));
  check(gpuann_index_add(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, NULL, &error));
  return index;
}

/* With the first sample vectors as queries, the best hit of each must be itself. */
static inline int each_found_itself(int64_t ids[QUERIES][K]) {
  for (int query = 0; query < QUERIES; ++query) {
    if (ids[query][0] != query) return 0;
  }
  return 1;
}

static inline int finds_sample(const gpuann_index* index, const gpuann_call_options* call) {
  int64_t ids[QUERIES][K];
  float distances[QUERIES][K];
  check(gpuann_index_search(index, sample_vectors(), GPUANN_TYPE_F32, QUERIES, K, NULL, ids[0],
                            distances[0], NULL, call, &error));
  return each_found_itself(ids);
}

#endif /* GPUANN_EXAMPLE_H */
