/* Gives each row a tenant and a year, and each query a predicate of its own on them. */
#include "example.h"

enum { TENANT, YEAR, ATTRIBUTES };
enum { TENANTS = 50 };

int main(void) {
  gpuann_context* context = open_context("auto");
  const float* vectors = sample_vectors();
  const gpuann_index_options shape = {
      .struct_size = sizeof shape, .kind = GPUANN_KIND_AUTO, .attributes = ATTRIBUTES};
  gpuann_index* index;
  check(gpuann_index_create(context, DIMENSION, &shape, &index, &error));
  check(gpuann_index_train(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, &error));

  static int64_t values[ROWS][ATTRIBUTES];
  for (int row = 0; row < ROWS; ++row) {
    values[row][TENANT] = row % TENANTS;
    values[row][YEAR] = 2000 + row % 23;
  }
  check(gpuann_index_add_with_attributes(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, values[0],
                                         NULL, GPUANN_OFF, NULL, NULL, &error));

  /* Query i is for tenant i, from 2010 on. With no offsets, each has as many conditions. */
  gpuann_condition conditions[QUERIES][2];
  for (int query = 0; query < QUERIES; ++query) {
    conditions[query][0] = (gpuann_condition){TENANT, GPUANN_COMPARE_EQUAL, query};
    conditions[query][1] = (gpuann_condition){YEAR, GPUANN_COMPARE_GREATER_OR_EQUAL, 2010};
  }
  gpuann_predicates* each;
  check(gpuann_predicates_create(context, QUERIES, conditions[0], 2 * (int64_t)QUERIES, NULL, NULL,
                                 0, &each, NULL, &error));
  gpuann_search_options options = {.struct_size = sizeof options, .predicates = each};
  int64_t ids[QUERIES][K];
  float distances[QUERIES][K];
  check(gpuann_index_search(index, vectors, GPUANN_TYPE_F32, QUERIES, K, &options, ids[0],
                            distances[0], NULL, NULL, &error));
  int passed = 0;
  for (int query = 0; query < QUERIES; ++query) {
    for (int i = 0; i < K; ++i) {
      const int64_t id = ids[query][i];
      passed += id >= 0 && values[id][TENANT] == query && values[id][YEAR] >= 2010;
    }
  }
  expect(passed == QUERIES * K, "each query finds k rows that pass its own predicate");

  /* Row 7 loses its year, and keeps its tenant and its vector. */
  const int64_t id = 7;
  const uint8_t nulls = 1 << YEAR;
  check(
      gpuann_index_set_attributes(index, &id, 1, values[0], &nulls, 1 << YEAR, NULL, NULL, &error));

  /* A set's condition has its size, and its members come apart. */
  const int64_t tenants[] = {3, 7, 40};
  const gpuann_condition undated[] = {{TENANT, GPUANN_COMPARE_IN, 3},
                                      {YEAR, GPUANN_COMPARE_IS_NULL, 0}};
  gpuann_predicates* one;
  check(gpuann_predicates_create(context, 1, undated, 2, NULL, tenants, 3, &one, NULL, &error));
  options.predicates = one;
  int64_t count;
  check(gpuann_index_search(index, vectors, GPUANN_TYPE_F32, 1, K, &options, ids[0], distances[0],
                            &count, NULL, &error));
  expect(count == 1 && ids[0][0] == id, "only that row of the three tenants has no year");

  gpuann_predicates_destroy(one);
  gpuann_predicates_destroy(each);
  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
