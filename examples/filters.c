/* Searches among some of the rows: for the k nearest, with a cursor, and within a radius. */
#include <string.h>

#include "example.h"

int main(void) {
  gpuann_context* context = open_context("auto");
  gpuann_index* index = sample_index(context, NULL);
  const float* query = sample_vectors();

  static uint8_t odd_ids[ROWS / 8];
  memset(odd_ids, 0xAA, sizeof odd_ids);
  gpuann_filter* filter;
  check(gpuann_filter_create(context, GPUANN_FILTER_ALLOW_BITS, odd_ids, ROWS, &filter, NULL,
                             &error));
  const gpuann_search_options options = {.struct_size = sizeof options, .filter = filter};

  int64_t ids[K], count;
  float distances[K];
  check(gpuann_index_search(index, query, GPUANN_TYPE_F32, 1, K, &options, ids, distances, &count,
                            NULL, &error));
  for (int i = 0; i < K; ++i) count -= ids[i] % 2;
  expect(count == 0, "every hit has an odd id");

  /* With no buffers for the hits, this only counts them. */
  int64_t offsets[2];
  check(gpuann_index_search_range(index, query, GPUANN_TYPE_F32, 1, distances[K - 1], &options, 0,
                                  NULL, NULL, offsets, NULL, &error));
  expect(offsets[1] == K, "the last hit's distance encloses k rows");

  gpuann_cursor* cursor;
  check(gpuann_cursor_create(index, query, GPUANN_TYPE_F32, &options, &cursor, NULL, &error));
  int64_t total = 0;
  do {
    check(gpuann_cursor_next(cursor, K, ids, distances, &count, NULL, &error));
    total += count;
  } while (count == K);
  expect(total == ROWS / 2, "the cursor gives every allowed row");

  gpuann_cursor_destroy(cursor);
  gpuann_filter_destroy(filter);
  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
