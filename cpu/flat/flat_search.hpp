// Exhaustive search: of a flat index's vectors, and of an inverted file's centroids.
//
// Many queries take the list-major scan, as a matrix product. A few are bound by memory and not by
// arithmetic, so they take the row scan: threads share out the rows, and estimate them from
// differences where they lie, with no packing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cpu/engine/engine.hpp"
#include "cpu/topk/top_k.hpp"

namespace gpuann::cpu {

// The stored vectors, of any type.
class VectorSource : public RowSource {
 public:
  VectorSource(const Kernels& kernels, const PagedLists& lists, const Model& model)
      : RowSource(kernels, lists, model.stored_dimension(), model.metric),
        type_(model.vector_type) {}

  Matrix read(Place first, int32_t count, float* buffer) const override;
  std::span<const std::byte> memory(Place place) const override {
    return std::as_bytes(std::span(lists().vector(place), lists().vector_bytes()));
  }

 private:
  VectorType type_;
};

// The top-k of each query in a source of one list.
std::vector<TopK> scan_all(const Resources& resources, const RowSource& source,
                           const RowFilter& filter, Points queries, int64_t k);

// About how many processor cycles that takes, for rows that are read from memory.
double scan_all_cycles(const RowSource& source, double queries, double rows);

// Exact search of the stored vectors, whichever lists they are in.
std::unique_ptr<Searcher> make_flat_searcher(const Model& model, const PagedLists& lists,
                                             const Kernels& kernels, const Resources& resources);

}  // namespace gpuann::cpu
