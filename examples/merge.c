/* Merges the results that two machines found for one query, each in its own shard. */
#include <math.h>
#include <string.h>

#include "example.h"

int main(void) {
  /* The second shard had only two hits, so its last slot is spare. */
  const int64_t part_ids[2][3] = {{10, 11, 12}, {20, 21, -1}};
  const float part_distances[2][3] = {{0.5F, 2, 4}, {1, 3, INFINITY}};
  const int64_t expected[3] = {10, 20, 11};

  gpuann_context* context = open_context("cpu");
  int64_t ids[3];
  float distances[3];
  check(gpuann_merge(context, GPUANN_METRIC_L2, part_ids[0], part_distances[0], 2, 1, 3, ids,
                     distances, NULL, NULL, &error));
  gpuann_context_destroy(context);

  expect(memcmp(ids, expected, sizeof expected) == 0, "the best three of both shards are kept");
  return EXIT_SUCCESS;
}
