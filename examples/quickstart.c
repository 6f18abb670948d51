/* Trains an index, adds vectors and searches them: on the GPU if there is one.
 *
 *   cc quickstart.c $(pkg-config --cflags --libs gpuann)
 */
#include <gpuann.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, DIMENSION = 32, QUERIES = 5, K = 3 };

static float vectors[ROWS][DIMENSION];
static gpuann_error error;

static void check(gpuann_status status) {
  if (status == GPUANN_OK) return;
  fprintf(stderr, "%s: %s\n", gpuann_status_name(status), error.message);
  exit(EXIT_FAILURE);
}

int main(void) {
  for (int row = 0; row < ROWS; ++row) {
    for (int i = 0; i < DIMENSION; ++i) vectors[row][i] = (float)rand() / (float)RAND_MAX;
  }

  gpuann_context* context;
  check(gpuann_context_create("auto", NULL, &context, &error));
  gpuann_context_info info = {.struct_size = sizeof info};
  check(gpuann_context_get_info(context, &info, &error));
  printf("gpuann %s on %s\n", gpuann_version(), info.devices);
  if (info.fallback_reason[0] != '\0') printf("no GPU: %s\n", info.fallback_reason);

  /* Every option that is left at zero takes its default. This kind stores the vectors and chooses
   * its own lists and codes, and a search aims to find 0.95 of the true neighbours. */
  gpuann_index_options options = {.struct_size = sizeof options, .kind = GPUANN_KIND_AUTO};
  gpuann_index* index;
  check(gpuann_index_create(context, DIMENSION, &options, &index, &error));
  check(gpuann_index_train(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, &error));
  /* With no ids given, the rows are numbered from 0. */
  check(gpuann_index_add(index, vectors, GPUANN_TYPE_F32, ROWS, NULL, NULL, &error));

  /* The first vectors serve as queries, so each should find itself. */
  int64_t ids[QUERIES][K];
  float distances[QUERIES][K];
  check(gpuann_index_search(index, vectors, GPUANN_TYPE_F32, QUERIES, K, NULL, ids[0], distances[0],
                            NULL, NULL, &error));

  int wrong = 0;
  for (int query = 0; query < QUERIES; ++query) {
    printf("query %d:", query);
    for (int rank = 0; rank < K; ++rank) {
      printf("  id %5lld at %.3f", (long long)ids[query][rank], distances[query][rank]);
    }
    printf("\n");
    wrong += ids[query][0] != query;
  }

  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
