/* A program written for release 1.0, which every later library must serve unchanged. It calls each
 * function twice: by its symbol, and through the library's table.
 *
 * Usage: client SCRATCH_FILE */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpuann.h" /* the copy in this folder */

enum { ROWS = 64, DIMENSION = 4, K = 3, FIRST_ID = 100, QUERY_ROW = 10, F32 = GPUANN_TYPE_F32 };

static const gpuann_api kSymbols = {
    .version = gpuann_version,
    .status_name = gpuann_status_name,
    .get_limits = gpuann_get_limits,
    .get_gpu_info = gpuann_get_gpu_info,
    .cancel = gpuann_cancel,
    .context_create = gpuann_context_create,
    .context_destroy = gpuann_context_destroy,
    .context_get_info = gpuann_context_get_info,
    .index_create = gpuann_index_create,
    .index_destroy = gpuann_index_destroy,
    .index_get_info = gpuann_index_get_info,
    .index_copy = gpuann_index_copy,
    .estimate_memory = gpuann_estimate_memory,
    .index_train = gpuann_index_train,
    .index_retrain = gpuann_index_retrain,
    .is_training_due = gpuann_is_training_due,
    .index_add = gpuann_index_add,
    .index_upsert = gpuann_index_upsert,
    .index_remove = gpuann_index_remove,
    .index_read = gpuann_index_read,
    .index_encode = gpuann_index_encode,
    .index_add_encoded = gpuann_index_add_encoded,
    .filter_create = gpuann_filter_create,
    .filter_destroy = gpuann_filter_destroy,
    .index_search = gpuann_index_search,
    .index_search_range = gpuann_index_search_range,
    .cursor_create = gpuann_cursor_create,
    .cursor_next = gpuann_cursor_next,
    .cursor_destroy = gpuann_cursor_destroy,
    .index_tune = gpuann_index_tune,
    .index_set_search_defaults = gpuann_index_set_search_defaults,
    .index_save = gpuann_index_save,
    .index_save_file = gpuann_index_save_file,
    .index_save_memory = gpuann_index_save_memory,
    .index_load = gpuann_index_load,
    .index_load_file = gpuann_index_load_file,
    .index_load_memory = gpuann_index_load_memory,
    .knn = gpuann_knn,
    .select = gpuann_select,
    .merge = gpuann_merge,
};

static const gpuann_api* api;
static gpuann_error error;

/* Row i is (i, 0, 0, 0), and has the id FIRST_ID + i. */
static float vectors[ROWS][DIMENSION];
static int64_t row_ids[ROWS];
static const float kQuery[DIMENSION] = {QUERY_ROW + 0.25F};

static void require(int holds, const char* claim, int line) {
  if (holds) return;
  fprintf(stderr, "client.c:%d, %s: %s failed. %s\n", line,
          api == &kSymbols ? "by symbol" : "through the table", claim, error.message);
  exit(EXIT_FAILURE);
}

#define EXPECT(claim) require(claim, #claim, __LINE__)
#define CALL(function, ...) EXPECT(api->function(__VA_ARGS__, &error) == GPUANN_OK)

static int64_t nearest_id(const gpuann_index* index, const gpuann_search_options* options) {
  int64_t id = 0;
  float distance = 0;
  CALL(index_search, index, kQuery, F32, 1, 1, options, &id, &distance, NULL, NULL);
  return id;
}

/* A later library knows more fields, and must not write them here. */
static gpuann_index_info info_of(const gpuann_index* index) {
  struct {
    gpuann_index_info info;
    uint64_t neighbour;
  } filled = {{.struct_size = sizeof filled.info}, UINT64_MAX};
  CALL(index_get_info, index, &filled.info, NULL);
  EXPECT(filled.neighbour == UINT64_MAX);
  return filled.info;
}

static gpuann_index_options options_of(const gpuann_index* index) {
  gpuann_index_options options = {.struct_size = sizeof options};
  CALL(index_get_info, index, NULL, &options);
  return options;
}

/* Takes the index, which must hold all the rows. */
static void expect_whole(gpuann_index* index) {
  EXPECT(info_of(index).rows == ROWS && nearest_id(index, NULL) == FIRST_ID + QUERY_ROW);
  api->index_destroy(index);
}

static void describe_library(void) {
  EXPECT(strncmp(api->version(), "1.", 2) == 0);
  EXPECT(strcmp(api->status_name(GPUANN_OUT_OF_MEMORY), "out of memory") == 0);
  gpuann_limits limits = {.struct_size = sizeof limits};
  CALL(get_limits, &limits);
  EXPECT(limits.max_dimension >= 16384 && limits.max_lists >= 1 << 22 && limits.max_devices >= 16);
  EXPECT(limits.max_k >= 131072 && limits.max_rows >= 1 << 30);
  gpuann_gpu_info gpu = {.struct_size = sizeof gpu};
  EXPECT(api->get_gpu_info(INT32_MAX, &gpu, &error) == GPUANN_UNAVAILABLE && error.message[0]);
}

static gpuann_context* open_context(void) {
  const gpuann_context_options options = {
      .struct_size = sizeof options, .threads = 1, .scratch_bytes = 16 << 20};
  gpuann_context* context = NULL;
  CALL(context_create, "cpu", &options, &context);
  gpuann_context_info info = {.struct_size = sizeof info};
  CALL(context_get_info, context, &info);
  EXPECT(strcmp(info.devices, "cpu") == 0 && info.threads == 1 && info.gpu_count == 0);
  return context;
}

static gpuann_index* build_index(const gpuann_context* context) {
  const gpuann_index_options options = {.struct_size = sizeof options,
                                        .lists = 2,
                                        .subquantizers = 2,
                                        .bits = 4,
                                        .refine = GPUANN_ON,
                                        .rerank = ROWS,
                                        .seed = 7};
  gpuann_memory_estimate estimate = {.struct_size = sizeof estimate};
  CALL(estimate_memory, context, DIMENSION, &options, ROWS, &estimate);
  EXPECT(estimate.host_bytes >= sizeof vectors && estimate.scratch_bytes == 16 << 20);

  gpuann_index* index = NULL;
  CALL(index_create, context, DIMENSION, &options, &index);
  CALL(index_train, index, vectors, F32, ROWS, NULL);
  CALL(index_add, index, vectors, F32, ROWS, row_ids, NULL);
  const gpuann_index_info info = info_of(index);
  EXPECT(info.dimension == DIMENSION && info.code_bytes == 1 && info.trained && !info.training_due);
  EXPECT(options_of(index).kind == GPUANN_KIND_IVF_PQ && options_of(index).seed == 7);
  return index;
}

static void retrain(gpuann_index* index) {
  const gpuann_index_options options = {.struct_size = sizeof options, .lists = 4, .probes = 4};
  CALL(index_retrain, index, &options, NULL);
  const gpuann_index_options chosen = options_of(index);
  int32_t due = 0;
  CALL(is_training_due, DIMENSION, &chosen, 1, 1000000, &due);
  EXPECT(chosen.lists == 4 && due == 1);
}

static void change_rows(gpuann_index* index) {
  int64_t count = 0;
  CALL(index_upsert, index, vectors, F32, 2, row_ids, &count, NULL);
  EXPECT(count == 2);
  CALL(index_remove, index, &row_ids[1], 1, &count, NULL);
  float read[2][DIMENSION];
  uint8_t found[2];
  CALL(index_read, index, &row_ids[1], 2, read[0], found, NULL);
  EXPECT(count == 1 && !found[0] && found[1] && read[1][0] == 2);

  uint32_t list = 0;
  uint8_t code = 0;
  uint8_t stored[sizeof vectors[1]];
  EXPECT(info_of(index).vector_bytes == sizeof stored);
  CALL(index_encode, index, vectors[1], F32, 1, &list, &code, stored, NULL);
  CALL(index_add_encoded, index, &list, &code, stored, 1, &row_ids[1], GPUANN_OFF, NULL);
  EXPECT(info_of(index).rows == ROWS);
}

static void search(const gpuann_context* context, const gpuann_index* index) {
  int64_t ids[K];
  float distances[K];
  int64_t hits = 0;
  CALL(index_search, index, kQuery, F32, 1, K, NULL, ids, distances, &hits, NULL);
  EXPECT(hits == K && ids[1] == FIRST_ID + QUERY_ROW + 1 && distances[1] == 0.75F * 0.75F);

  gpuann_filter* filter = NULL;
  CALL(filter_create, context, GPUANN_FILTER_ALLOW_IDS, row_ids, 2, &filter, NULL);
  const gpuann_search_options filtered = {.struct_size = sizeof filtered, .filter = filter};
  EXPECT(nearest_id(index, &filtered) == FIRST_ID + 1);

  gpuann_cursor* cursor = NULL;
  CALL(cursor_create, index, kQuery, F32, &filtered, &cursor, NULL);
  api->filter_destroy(filter);
  CALL(cursor_next, cursor, K, ids, distances, &hits, NULL);
  EXPECT(hits == 2 && ids[1] == FIRST_ID && ids[2] == -1);
  api->cursor_destroy(cursor);

  int64_t offsets[2];
  CALL(index_search_range, index, kQuery, F32, 1, 1.0F, NULL, K, ids, distances, offsets, NULL);
  EXPECT(offsets[1] == 2 && ids[0] == FIRST_ID + QUERY_ROW);
  EXPECT(api->index_search_range(index, kQuery, F32, 1, 1.0F, NULL, 1, ids, distances, offsets,
                                 NULL, NULL) == GPUANN_BUFFER_TOO_SMALL);
}

static void tune(gpuann_index* index) {
  const gpuann_tuning_options options = {.struct_size = sizeof options, .batch = 8};
  gpuann_tuning tuning = {.struct_size = sizeof tuning};
  CALL(index_tune, index, vectors, F32, ROWS, NULL, K, 0.5, &options, &tuning, NULL);
  EXPECT(tuning.reached && tuning.recall >= 0.5 && tuning.probes > 0);

  const gpuann_search_options best = {.struct_size = sizeof best, .probes = 3, .rerank = 50};
  CALL(index_set_search_defaults, index, &best, NULL);
  EXPECT(options_of(index).probes == 3 && options_of(index).rerank == 50);
}

static int32_t count_report(void* reports, const char* task, int64_t done, int64_t total) {
  *(int*)reports += task[0] != '\0' && done <= total;
  return 0;
}

static void copy_under_watch(const gpuann_context* context, const gpuann_index* index) {
  int reports = 0;
  gpuann_timings timings = {.struct_size = sizeof timings};
  gpuann_cancel_token token = {0};
  const gpuann_call_options call = {.struct_size = sizeof call,
                                    .progress = count_report,
                                    .progress_user = &reports,
                                    .timings = &timings,
                                    .cancel = &token};
  gpuann_index* copy = NULL;
  CALL(index_copy, index, context, NULL, &copy, &call);
  EXPECT(reports > 0 && timings.wall_seconds > 0);
  expect_whole(copy);

  api->cancel(&token);
  EXPECT(api->index_copy(index, context, NULL, &copy, &call, NULL) == GPUANN_CANCELLED && !copy);
}

static int32_t write_file(void* file, const void* data, uint64_t size) {
  return fwrite(data, 1, size, file) != size;
}

static int32_t read_file(void* file, void* data, uint64_t size) {
  return fread(data, 1, size, file) != size;
}

static void save_and_load(const gpuann_context* context, const gpuann_index* index,
                          const char* path) {
  static char bytes[1 << 16];
  uint64_t size = 0;
  gpuann_index* loaded = NULL;
  CALL(index_save_memory, index, GPUANN_FORMAT_NATIVE, bytes, sizeof bytes, &size, NULL);
  CALL(index_load_memory, context, bytes, size, NULL, &loaded, NULL);
  expect_whole(loaded);
  EXPECT(api->index_load_memory(context, bytes, size - 1, NULL, &loaded, NULL, NULL) ==
         GPUANN_CORRUPT_DATA);

  FILE* file = fopen(path, "w+b");
  EXPECT(file != NULL);
  CALL(index_save, index, GPUANN_FORMAT_NATIVE, write_file, file, NULL);
  EXPECT(fseek(file, 0, SEEK_SET) == 0);
  CALL(index_load, context, read_file, file, size, NULL, &loaded, NULL);
  expect_whole(loaded);
  fclose(file);

  CALL(index_save_file, index, GPUANN_FORMAT_MODEL, path, NULL);
  CALL(index_load_file, context, path, NULL, &loaded, NULL);
  EXPECT(info_of(loaded).trained && info_of(loaded).rows == 0 && remove(path) == 0);
  api->index_destroy(loaded);
}

static void work_without_an_index(const gpuann_context* context) {
  int64_t ids[K];
  float values[K];
  const gpuann_knn_options by_product = {.struct_size = sizeof by_product,
                                         .metric = GPUANN_METRIC_INNER_PRODUCT};
  CALL(knn, context, DIMENSION, vectors, F32, ROWS, kQuery, F32, 1, K, &by_product, ids, values,
       NULL, NULL);
  EXPECT(ids[0] == ROWS - 1 && values[0] == (ROWS - 1) * kQuery[0]);

  const float numbers[4] = {1, 8, 2, 4};
  const gpuann_select_options largest = {.struct_size = sizeof largest,
                                         .direction = GPUANN_SELECT_LARGEST};
  CALL(select, context, numbers, 1, 4, 2, &largest, ids, values, NULL);
  EXPECT(ids[0] == 1 && values[1] == 4);

  CALL(merge, context, GPUANN_METRIC_L2, row_ids, numbers, 2, 1, 2, ids, values, NULL, NULL);
  EXPECT(ids[1] == FIRST_ID + 2 && values[1] == 2);
}

static void call_everything(const gpuann_api* functions, const char* path) {
  api = functions;
  EXPECT(api != NULL);
  describe_library();
  gpuann_context* context = open_context();
  gpuann_index* index = build_index(context);
  retrain(index);
  change_rows(index);
  search(context, index);
  tune(index);
  copy_under_watch(context, index);
  save_and_load(context, index, path);
  work_without_an_index(context);
  api->context_destroy(context);
  expect_whole(index);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  for (int row = 0; row < ROWS; ++row) {
    vectors[row][0] = (float)row;
    row_ids[row] = FIRST_ID + row;
  }
  call_everything(&kSymbols, argv[1]);
  call_everything(gpuann_get_api(GPUANN_API_VERSION), argv[1]);
  printf("A client of %s runs on %s.\n", GPUANN_VERSION, gpuann_version());
  return EXIT_SUCCESS;
}
