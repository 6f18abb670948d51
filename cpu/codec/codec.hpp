// All that the CPU knows of a kind of code. A kind has a folder here, which implements the two
// classes and defines a CodecKind, and a line in kinds.cpp. The reference encodes through the same
// Encoder and decodes through Codec::decode(), so it needs nothing more.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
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

// The codes of an index, as the fast engine searches them. Its read() decodes them to residuals,
// which is all that the list-major scan and the top-k need. Thread-safe.
class CodeSource : public RowSource {
 public:
  CodeSource(const Kernels& kernels, const PagedLists& lists, const Model& model)
      : RowSource(kernels, lists, model.ivf->dimension, model.metric),
        ivf_(*model.ivf),
        centre_(dimension()) {
    if (ivf_.by_residual)
      find_origin(
          ivf_.lists, [&](uint32_t list) { return centroid(list); }, centre_);
  }

  // Fills in what is kept beside each of these codes.
  virtual void compute_terms(const Resources& resources, const EncodedRows& rows,
                             std::span<RowTerms> terms) const = 0;

  // Offers the rows of each query's lists to its top-k, by the wanted scan or the fastest.
  virtual void scan(const Resources& resources, const RowFilter& filter, const Probes& probes,
                    Scan wanted, std::span<TopK> tops) const = 0;

  // About how long that takes, in processor cycles, if each probed list has `list_rows`.
  virtual double scan_cycles(double queries, double probes, double list_rows) const = 0;

  virtual uint64_t bytes() const = 0;

  // A point among the origins of the lists. A query that is taken from it can serve them all.
  const float* centre() const { return centre_.data(); }

  const float* origin(uint32_t list) const final {
    return ivf_.by_residual ? centroid(list) : centre();
  }

  void load(Place first, int32_t count, const float* /*centre*/, float* out,
            float* squared_lengths) const final {
    read(first, count, out);
    std::copy_n(&lists().page(first).metadata->squared_lengths[first.slot % kPageRows], count,
                squared_lengths);
  }

  std::span<const std::byte> memory(Place place) const final {
    return std::as_bytes(std::span(lists().code(place), lists().code_bytes()));
  }

 protected:
  uint32_t list_count() const { return ivf_.lists; }

 private:
  const float* centroid(uint32_t list) const {
    return &ivf_.centroids[int64_t{list} * dimension()];
  }

  const Ivf& ivf_;
  std::vector<float> centre_;  // zero unless codes are of residuals
};

// What these make refers to their arguments, apart from the Resources.
struct CodecKind {
  std::unique_ptr<Encoder> (*encoder)(const Model&, const Engine&, const Resources&);
  std::unique_ptr<CodeSource> (*source)(const Model&, const PagedLists&, const Kernels&);

  // At least the bytes() of both together, from the model's shapes alone.
  uint64_t (*estimate_bytes)(const Model&);
};

const CodecKind& kind_of(const Codec& codec);

}  // namespace gpuann::cpu
