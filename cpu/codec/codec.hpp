// All that the CPU knows of a kind of code. A kind has a folder here, which implements the two
// classes and defines a CodecKind, and a line in kinds.cpp. The reference encodes through the same
// Encoder and scores through Codec::scorer(), so it needs nothing more.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cpu/engine/engine.hpp"
#include "cpu/gemm/error_bound.hpp"
#include "cpu/scan/tile_scan.hpp"

namespace gpuann::cpu {

// Turns residuals into codes, for either engine. Thread-safe.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Writes codes[point][Model::code_bytes()]. What a point gives does not depend on the others.
  virtual void encode(Points residuals, uint8_t* codes, const Call& call) const = 0;

  virtual uint64_t scratch_per_row() const = 0;
  virtual uint64_t bytes() const = 0;
};

// What the lists' codes are relative to.
class Origins {
 public:
  explicit Origins(const Ivf& ivf) : ivf_(ivf), centre_(ivf.dimension) {
    if (ivf.by_residual)
      find_origin(
          ivf.lists, [&](uint32_t list) { return of(list); }, centre_);
  }

  const float* of(uint32_t list) const {
    return ivf_.by_residual ? &ivf_.centroids[int64_t{list} * ivf_.dimension] : centre();
  }

  // A point among them. A query that is taken from it can serve all the lists.
  const float* centre() const { return centre_.data(); }

 private:
  const Ivf& ivf_;
  std::vector<float> centre_;  // zero unless codes are of residuals
};

// A search for the best `depth` codes in each query's lists.
struct CodeSearch {
  const Resources& resources;
  const RowFilter& filter;
  Points queries;
  const Probes& probes;
  int64_t depth;  // at least 1
  Scan scan;
  bool scored;  // whether the hits need their ids and scores, or only their places
};

// The codes of an index, as the fast engine searches them. Thread-safe.
class CodeSource {
 public:
  virtual ~CodeSource() = default;

  // Fills in what is kept beside each of these codes.
  virtual void compute_terms(const Resources& /*resources*/, const EncodedRows& /*rows*/,
                             std::span<RowTerms> /*terms*/) const {}

  // Calls use() with each query's hits, in no order, on several threads.
  using UseHits = std::function<void(int64_t query, std::vector<Hit>& hits)>;
  virtual void find_best(const CodeSearch& search, const UseHits& use) const = 0;

  // What that takes beside a TopK, and about how many processor cycles if each probed list has
  // `list_rows`.
  virtual uint64_t scratch_per_query(int64_t /*probes*/) const { return 0; }
  virtual double scan_cycles(double queries, double probes, double list_rows) const = 0;

  virtual uint64_t bytes() const = 0;
};

// What these make refers to their arguments, apart from the Resources.
struct CodecKind {
  std::unique_ptr<Encoder> (*encoder)(const Model&, const Engine&, const Resources&);
  std::unique_ptr<CodeSource> (*source)(const Model&, const PagedLists&, const Kernels&,
                                        const Resources&);

  // At least the bytes() of both together, from the model's shapes alone.
  uint64_t (*estimate_bytes)(const Model&);
};

const CodecKind& kind_of(const Codec& codec);

}  // namespace gpuann::cpu
