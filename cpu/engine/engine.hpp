// The arithmetic in which the reference and the fast engine differ. The rest of a CPU device, from
// checking rows to holding them, is written once for both.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "cpu/pages/paged_lists.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/resources.hpp"

namespace gpuann::cpu {

class QueryBatch;

// Thread-safe. It refers to the values of the codebook that it was made from.
class Assigner {
 public:
  virtual ~Assigner() = default;

  // Writes the nearest centre of each sub-vector, ties to the lower: [point][subquantizers].
  virtual void assign(Points points, uint32_t* nearest, const Call& call) const = 0;

  virtual uint64_t bytes() const { return 0; }  // of its tables
};

// Thread-safe. It refers to the model and the lists that it was made from.
class Searcher {
 public:
  virtual ~Searcher() = default;

  // Fills in what its scans want kept beside each of these codes. Each copy comes as a row.
  virtual void compute_terms(const EncodedRows& /*rows*/, std::span<RowTerms> /*terms*/) const {}

  // The scratch that search() takes for each query of its batch; at least 1.
  virtual uint64_t scratch_per_query(const Search& search, const RowFilter& filter) const = 0;

  // About how many processor cycles search() takes for all the queries, on one thread.
  virtual double cycles(const Search& search, const RowFilter& filter) const = 0;

  // Answers every query. The lists have rows, and the filter leaves a list to probe.
  virtual void search(const QueryBatch& batch) const = 0;

  virtual uint64_t bytes() const { return 0; }  // of its tables
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual ThreadPool& threads() = 0;
  virtual std::unique_ptr<Assigner> assigner(const Codebook& codebook,
                                             const Resources& resources) const = 0;

  // For a model that spills. It writes the lists of each point, [point][copy].
  virtual std::unique_ptr<Assigner> spill_assigner(const Ivf& ivf, const PagedLists& lists,
                                                   const Resources& resources) const = 0;

  virtual std::unique_ptr<Searcher> searcher(const Model& model, const PagedLists& lists,
                                             const Resources& resources) const = 0;

  // Takes points through a transform that has a matrix, to out[point][output]. What a point gives
  // does not depend on the others.
  virtual void multiply(const Transform& transform, Points points, float* out) const = 0;

  // Fills `positions` with the columns of the row's best elements, best first.
  virtual void select(std::span<const float> row, bool largest,
                      std::span<int64_t> positions) const = 0;
};

}  // namespace gpuann::cpu
