/* A program written for release 1.1, which every later library must serve unchanged. It uses all
 * that the release added, and calls each new function by its symbol and through the table. */
#include <stdio.h>
#include <stdlib.h>

#include "gpuann.h" /* the copy in this folder */

enum { ROWS = 64, DIMENSION = 4, K = 3, TENANTS = 4, QUERY_ROW = 10, F32 = GPUANN_TYPE_F32 };
enum { TENANT, YEAR, ATTRIBUTES };

static const gpuann_api kSymbols = {
    .index_search_candidates = gpuann_index_search_candidates,
    .index_add_encoded_checked = gpuann_index_add_encoded_checked,
    .index_add_with_attributes = gpuann_index_add_with_attributes,
    .index_set_attributes = gpuann_index_set_attributes,
    .index_read_attributes = gpuann_index_read_attributes,
    .predicates_create = gpuann_predicates_create,
    .predicates_destroy = gpuann_predicates_destroy,
    .knn_graph = gpuann_knn_graph,
    .kmeans = gpuann_kmeans,
};

static const gpuann_api* api;
static gpuann_error error;

/* Row i is (i, 0, 0, 0) and has the id i. Its tenant is i % TENANTS, and its year i, but for the
 * last row's, which is null. */
static float vectors[ROWS][DIMENSION];
static int64_t values[ROWS][ATTRIBUTES];
static const uint8_t kNulls[ROWS] = {[ROWS - 1] = 1 << YEAR};
static const float kQueries[2][DIMENSION] = {{QUERY_ROW + 0.25F}, {QUERY_ROW + 0.25F}};

static void require(int holds, const char* claim, int line) {
  if (holds) return;
  fprintf(stderr, "client.c:%d, %s: %s failed. %s\n", line,
          api == &kSymbols ? "by symbol" : "through the table", claim, error.message);
  exit(EXIT_FAILURE);
}

#define EXPECT(claim) require(claim, #claim, __LINE__)
#define CALL(function, ...) EXPECT(api->function(__VA_ARGS__, &error) == GPUANN_OK)
#define CALL_OLDER(function, ...) EXPECT(gpuann_##function(__VA_ARGS__, &error) == GPUANN_OK)

/* A later library knows more fields, and must not write them here. */
static gpuann_index_info info_of(const gpuann_index* index) {
  struct {
    gpuann_index_info info;
    uint64_t neighbour;
  } filled = {{.struct_size = sizeof filled.info}, UINT64_MAX};
  CALL_OLDER(index_get_info, index, &filled.info, NULL);
  EXPECT(filled.neighbour == UINT64_MAX);
  return filled.info;
}

static gpuann_index_options options_of(const gpuann_index* index) {
  gpuann_index_options options = {.struct_size = sizeof options};
  CALL_OLDER(index_get_info, index, NULL, &options);
  return options;
}

static gpuann_index* build_index(const gpuann_context* context) {
  const gpuann_index_options options = {
      .struct_size = sizeof options, .kind = GPUANN_KIND_AUTO, .attributes = ATTRIBUTES};
  gpuann_index* index = NULL;
  CALL_OLDER(index_create, context, DIMENSION, &options, &index);
  CALL_OLDER(index_train, index, vectors, F32, ROWS, NULL);
  int64_t replaced = -1;
  CALL(index_add_with_attributes, index, vectors, F32, ROWS, NULL, values[0], kNulls, GPUANN_OFF,
       &replaced, NULL);
  const gpuann_index_options chosen = options_of(index);
  EXPECT(replaced == 0 && chosen.refine == GPUANN_ON && chosen.recall > 0);
  EXPECT(chosen.components > 0 && chosen.second_list != 0 && chosen.attributes == ATTRIBUTES);
  EXPECT(info_of(index).drift > 0);
  return index;
}

static void search_to_a_recall(const gpuann_index* index) {
  gpuann_search_report report = {.struct_size = sizeof report};
  const gpuann_call_options call = {.struct_size = sizeof call, .report = &report};
  const gpuann_search_options exact = {.struct_size = sizeof exact, .recall = 1};
  int64_t ids[K];
  float distances[K];
  CALL_OLDER(index_search, index, kQueries, F32, 1, K, &exact, ids, distances, NULL, &call);
  EXPECT(ids[0] == QUERY_ROW && distances[1] == 0.75F * 0.75F && report.rows_scanned >= ROWS);
}

/* The nearest row that meets a condition, whose set, if it has one, is the tenants 1 and 2. */
static int64_t nearest_where(const gpuann_context* context, const gpuann_index* index,
                             int32_t attribute, int32_t comparison, int64_t value) {
  const gpuann_condition condition = {attribute, comparison, value};
  const int64_t members[] = {2, 1};
  const int has_set = comparison == GPUANN_COMPARE_IN || comparison == GPUANN_COMPARE_NOT_IN;
  gpuann_predicates* predicates = NULL;
  CALL(predicates_create, context, 1, &condition, 1, NULL, members, has_set ? 2 : 0, &predicates,
       NULL);
  const gpuann_search_options options = {
      .struct_size = sizeof options, .recall = 1, .predicates = predicates};
  int64_t id = 0;
  float distance = 0;
  CALL_OLDER(index_search, index, kQueries, F32, 1, 1, &options, &id, &distance, NULL, NULL);
  api->predicates_destroy(predicates);
  return id;
}

static void compare_in_every_way(const gpuann_context* context, const gpuann_index* index) {
  EXPECT(nearest_where(context, index, TENANT, GPUANN_COMPARE_EQUAL, 0) == 12);
  EXPECT(nearest_where(context, index, TENANT, GPUANN_COMPARE_NOT_EQUAL, 2) == 11);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_LESS, 5) == 4);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_LESS_OR_EQUAL, 5) == 5);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_GREATER, 20) == 21);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_GREATER_OR_EQUAL, 20) == 20);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_IN, 2) == 2);
  EXPECT(nearest_where(context, index, TENANT, GPUANN_COMPARE_NOT_IN, 2) == 11);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_IS_NULL, 0) == ROWS - 1);
  EXPECT(nearest_where(context, index, YEAR, GPUANN_COMPARE_IS_NOT_NULL, 0) == QUERY_ROW);
}

static void give_each_query_a_predicate(const gpuann_context* context, const gpuann_index* index) {
  const gpuann_condition conditions[] = {{TENANT, GPUANN_COMPARE_EQUAL, 1},
                                         {TENANT, GPUANN_COMPARE_EQUAL, 3},
                                         {YEAR, GPUANN_COMPARE_LESS, 8}};
  const int64_t offsets[] = {0, 1, 3};
  gpuann_predicates* predicates = NULL;
  CALL(predicates_create, context, 2, conditions, 3, offsets, NULL, 0, &predicates, NULL);
  const gpuann_search_options options = {.struct_size = sizeof options, .predicates = predicates};
  int64_t ids[2][K];
  float distances[2][K];
  int64_t hits[2];
  CALL_OLDER(index_search, index, kQueries, F32, 2, K, &options, ids[0], distances[0], hits, NULL);
  EXPECT(hits[0] == K && ids[0][0] == 9 && hits[1] == 2 && ids[1][0] == 7);
  api->predicates_destroy(predicates);
}

static void change_attributes(gpuann_index* index) {
  const int64_t ids[] = {5, ROWS};
  int64_t given[2][ATTRIBUTES] = {{INT64_MIN, INT64_MAX}};
  uint8_t found[2];
  CALL(index_set_attributes, index, ids, 2, given[0], NULL, 1 << YEAR, found, NULL);
  EXPECT(found[0] && !found[1]);
  CALL_OLDER(index_upsert, index, vectors[5], F32, 1, ids, NULL, NULL);

  uint8_t nulls[2];
  CALL(index_read_attributes, index, ids, 2, given[0], nulls, found, NULL);
  EXPECT(given[0][TENANT] == 1 && given[0][YEAR] == INT64_MAX && nulls[0] == 0 && nulls[1] == 3);
  CALL(index_set_attributes, index, ids, 1, values[5], NULL, GPUANN_ALL_ATTRIBUTES, NULL, NULL);
}

static void replay_a_row(gpuann_index* index) {
  const gpuann_index_info info = info_of(index);
  const int64_t id = 7;
  uint32_t list = 0;
  uint8_t* code = malloc((size_t)info.code_bytes);
  uint8_t stored[sizeof vectors[id]];
  CALL_OLDER(index_encode, index, vectors[id], F32, 1, &list, code, stored, NULL);
  int64_t replaced = 0;
  CALL(index_add_encoded_checked, index, info.model_fingerprint, &list, code, stored, 1, &id,
       values[id], NULL, GPUANN_ON, &replaced, NULL);
  EXPECT(replaced == 1);
  EXPECT(api->index_add_encoded_checked(index, info.model_fingerprint == 1 ? 2 : 1, &list, code,
                                        stored, 1, &id, NULL, NULL, GPUANN_ON, NULL, NULL,
                                        NULL) == GPUANN_INVALID_ARGUMENT);
  free(code);
}

static void search_codes_alone(const gpuann_context* context, gpuann_index* index) {
  const gpuann_index_options scalar = {.struct_size = sizeof scalar,
                                       .kind = GPUANN_KIND_IVF_SCALAR,
                                       .lists = 4,
                                       .bits = 8,
                                       .components = DIMENSION,
                                       .second_list = GPUANN_ON};
  CALL_OLDER(index_retrain, index, &scalar, NULL);
  const gpuann_index_options no_vectors = {.struct_size = sizeof no_vectors, .refine = GPUANN_OFF};
  gpuann_index* codes = NULL;
  CALL_OLDER(index_copy, index, context, &no_vectors, &codes, NULL);
  EXPECT(info_of(codes).vector_bytes == 0 && options_of(codes).kind == GPUANN_KIND_IVF_SCALAR);

  int64_t ids[K];
  float distances[K];
  float bounds[K];
  int64_t hits = 0;
  CALL(index_search_candidates, codes, kQueries, F32, 1, K, NULL, ids, distances, bounds, &hits,
       NULL);
  EXPECT(hits == K && labs(ids[0] - QUERY_ROW) <= 1 && bounds[0] > 0);
  gpuann_index_destroy(codes);
}

static void store_bytes(const gpuann_context* context) {
  const gpuann_index_options options = {.struct_size = sizeof options,
                                        .kind = GPUANN_KIND_FLAT,
                                        .vector_type = GPUANN_TYPE_I8,
                                        .attributes = GPUANN_MAX_ATTRIBUTES};
  gpuann_index* index = NULL;
  CALL_OLDER(index_create, context, DIMENSION, &options, &index);
  EXPECT(info_of(index).vector_bytes == sizeof(float) + DIMENSION);
  gpuann_index_destroy(index);
}

static void work_without_an_index(const gpuann_context* context) {
  int64_t ids[ROWS][2];
  float distances[ROWS][2];
  const gpuann_knn_graph_options exact = {
      .struct_size = sizeof exact, .metric = GPUANN_METRIC_L2, .recall = 1, .seed = 7};
  CALL(knn_graph, context, DIMENSION, vectors, F32, ROWS, 2, &exact, ids[0], distances[0], NULL);
  EXPECT(ids[0][0] == 1 && distances[0][1] == 4 && ids[5][0] == 4 && ids[5][1] == 6);

  const gpuann_kmeans_options all_rows = {
      .struct_size = sizeof all_rows, .iterations = 30, .sample_rows = ROWS, .seed = 7};
  float centroids[2][DIMENSION];
  int64_t labels[ROWS];
  CALL(kmeans, context, DIMENSION, vectors, F32, ROWS, 2, &all_rows, centroids[0], labels, NULL,
       NULL);
  EXPECT(labels[0] != labels[ROWS - 1] && centroids[labels[0]][0] < ROWS / 3.0F);
}

static void call_everything(const gpuann_api* functions) {
  api = functions;
  EXPECT(api != NULL);
  gpuann_context* context = NULL;
  CALL_OLDER(context_create, "cpu", NULL, &context);
  gpuann_index* index = build_index(context);
  search_to_a_recall(index);
  change_attributes(index);
  replay_a_row(index);
  compare_in_every_way(context, index);
  give_each_query_a_predicate(context, index);
  search_codes_alone(context, index);
  store_bytes(context);
  work_without_an_index(context);
  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
}

int main(void) {
  for (int row = 0; row < ROWS; ++row) {
    vectors[row][0] = (float)row;
    values[row][TENANT] = row % TENANTS;
    values[row][YEAR] = row;
  }
  call_everything(&kSymbols);
  call_everything(gpuann_get_api(GPUANN_API_VERSION));
  printf("A client of %s runs on %s.\n", GPUANN_VERSION, gpuann_version());
  return EXIT_SUCCESS;
}
