/* What is asked of a whole set at once: every row's nearest neighbours, and its k-means cluster. */
#include "example.h"

enum { CLUSTERS = 10 };

int main(void) {
  gpuann_context* context = open_context("auto");
  const float* vectors = sample_vectors();

  static int64_t neighbours[ROWS][K];
  static float distances[ROWS][K];
  check(gpuann_knn_graph(context, DIMENSION, vectors, GPUANN_TYPE_F32, ROWS, K, NULL, neighbours[0],
                         distances[0], NULL, &error));
  expect(neighbours[7][0] != 7 && distances[7][0] > 0, "a row is not its own neighbour");

  static int64_t labels[ROWS];
  float centroids[CLUSTERS][DIMENSION];
  check(gpuann_kmeans(context, DIMENSION, vectors, GPUANN_TYPE_F32, ROWS, CLUSTERS, NULL,
                      centroids[0], labels, NULL, NULL, &error));
  int alike = 0;
  for (int row = 0; row < ROWS; ++row) alike += labels[row] == labels[neighbours[row][0]];
  expect(alike > 3 * ROWS / CLUSTERS, "neighbours tend to share a cluster");

  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
