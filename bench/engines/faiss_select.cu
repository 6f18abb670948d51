// Gives Faiss's k-selection, which its Python module lacks, a C entry point for faiss.py.
#include <cstdint>
#include <faiss/gpu/utils/Tensor.cuh>

namespace faiss::gpu {
using Values = Tensor<float, 2, true>;
using Positions = Tensor<idx_t, 2, true>;

// Declared here because Faiss's own headers for them bring in every kernel template.
void runBlockSelect(Values&, Values&, Positions&, bool largest, int k, cudaStream_t);
void runWarpSelect(Values&, Values&, Positions&, bool largest, int k, cudaStream_t);
}  // namespace faiss::gpu

// Queues the selection on the default stream. All three buffers are in GPU memory.
extern "C" void select_smallest(bool by_warp, int64_t rows, int64_t columns, int64_t k,
                                float* matrix, int64_t* positions, float* values) {
  faiss::gpu::Values input(matrix, {rows, columns});
  faiss::gpu::Values best(values, {rows, k});
  faiss::gpu::Positions places(positions, {rows, k});
  const auto select = by_warp ? faiss::gpu::runWarpSelect : faiss::gpu::runBlockSelect;
  select(input, best, places, false, static_cast<int>(k), nullptr);
}
