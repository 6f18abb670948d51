/* Searches with the queries and the results in GPU memory, after work on the caller's stream. */
#include <cuda_runtime_api.h>

#include "../example.h"

enum { EXIT_SKIPPED = 77 };

static void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(EXIT_FAILURE);
}

int main(void) {
  gpuann_context* context;
  if (gpuann_context_create("cuda:0", NULL, &context, &error) != GPUANN_OK) {
    printf("skipped: %s\n", error.message);
    return EXIT_SKIPPED;
  }
  gpuann_index* index = sample_index(context, NULL);

  int64_t host_ids[QUERIES][K];
  const size_t query_bytes = sizeof(float) * QUERIES * DIMENSION;
  void* queries;
  void* ids;
  void* distances;
  cudaStream_t stream;
  check_cuda(cudaMalloc(&queries, query_bytes));
  check_cuda(cudaMalloc(&ids, sizeof host_ids));
  check_cuda(cudaMalloc(&distances, sizeof(float) * QUERIES * K));
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

  /* This copy stands for whatever makes the queries, such as an embedding model. There is no need
   * to wait for it: the search starts after the work on the stream that it is given. */
  check_cuda(
      cudaMemcpyAsync(queries, sample_vectors(), query_bytes, cudaMemcpyHostToDevice, stream));
  gpuann_call_options call = {.struct_size = sizeof call, .stream = stream};
  check(gpuann_index_search(index, queries, GPUANN_TYPE_F32, QUERIES, K, NULL, ids, distances, NULL,
                            &call, &error));

  /* The results are complete when the call returns. */
  check_cuda(cudaMemcpy(host_ids, ids, sizeof host_ids, cudaMemcpyDeviceToHost));
  expect(each_found_itself(host_ids), "each query finds itself");

  check_cuda(cudaStreamDestroy(stream));
  check_cuda(cudaFree(distances));
  check_cuda(cudaFree(ids));
  check_cuda(cudaFree(queries));
  gpuann_index_destroy(index);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
