// The model of an L2 IVF-PQ index, by way of Faiss's file format. Reading one is how a test sees
// centroids; writing one gives it an index with no training.
#pragma once

#include <cstdint>

#include "tests/support/data.hpp"
#include "tests/support/handles.hpp"

namespace gpuann::test {

// The index must have no stored vectors, and sub-quantizers that divide its dimension.
Matrix centroids_of(const Index& index);

// An empty index with 8-bit codes. `codebook` has 256 rows for each sub-quantizer.
Index index_from_model(const Context& context, const Matrix& centroids, const Matrix& codebook);

}  // namespace gpuann::test
