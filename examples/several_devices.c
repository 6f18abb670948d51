/* Spreads one index over two devices. With one GPU it is listed twice, and with none the CPU is. */
#include "example.h"

static const char* two_devices(void) {
  gpuann_gpu_info info = {.struct_size = sizeof info};
  if (gpuann_get_gpu_info(0, &info, NULL) != GPUANN_OK) return "cpu,cpu";
  return info.gpu_count > 1 ? "cuda:0,cuda:1" : "cuda:0,cuda:0";
}

int main(void) {
  printf("devices: %s\n", two_devices());
  gpuann_context* context = open_context(two_devices());

  /* Shards split the rows, for an index that one device cannot hold. */
  gpuann_index_options options = {.struct_size = sizeof options,
                                  .distribution = GPUANN_DISTRIBUTION_SHARDS};
  gpuann_index* shards = sample_index(context, &options);
  expect(finds_sample(shards, NULL), "the shards answer as one index");

  /* Replicas split the queries, for throughput. */
  options.distribution = GPUANN_DISTRIBUTION_REPLICAS;
  gpuann_index* replicas;
  check(gpuann_index_copy(shards, context, &options, &replicas, NULL, &error));
  expect(finds_sample(replicas, NULL), "so do the replicas");

  gpuann_index_destroy(replicas);
  gpuann_index_destroy(shards);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
