// The scans of scalar codes, and what they read of the model. scalar_codec.cu chooses between them.
// To project a vector is to take it from the centre, and multiply it by P.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "cuda/device/warp.cuh"
#include "cuda/filter/groups.hpp"
#include "cuda/scan/plan.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"

namespace gpuann::cuda {

struct ScalarView {
  static constexpr int kChunk = 128;  // components that the list-major scan takes at a time

  ScalarShape shape;
  const float* projection;         // P
  const float* origins;            // [list][dimension]
  const float* centre;             // a point among those, which counts as zero under inner product
  const float* projected_origins;  // [list][components]; null under inner product
  const std::byte* tiles;  // P as the rows of a GEMM; null if the list-major scan cannot run

  constexpr int padded_components() const { return round_up(shape.components, kChunk); }

  // Two of its bytes take the room of a half.
  constexpr DecoderShape decoder_shape() const {
    return {.depth = padded_components() / 2, .scaled = true};
  }
};

// By one warp: the product of a code's levels with the vector whose components are of(i). `code` is
// a row's first word in its page.
template <class Component>
__device__ float product_with_code(const ScalarShape& shape, const uint32_t* code, Component of) {
  float product = 0;
  for (int first = 4 * lane_id(); first < shape.components; first += 4 * 32) {
    const uint32_t* const group =
        code + first / ScalarShape::kGroupComponents * shape.bits * kPageRows;
    const uint32_t levels =
        shape.levels(lane_id() % 8, [&](int i) { return group[i * kPageRows]; });
    for (int i = 0; i < min(4, shape.components - first); ++i)
      product = fmaf(static_cast<int8_t>(levels >> 8 * i), of(first + i), product);
  }
  return warp_sum(product);
}

// Gives use(std::integral_constant) of a code's bits.
template <int BITS = 8, class Use>
constexpr auto with_bits(int bits, Use use) {
  if constexpr (BITS > 1) {
    if (bits < BITS) return with_bits<BITS - 1>(bits, use);
  }
  return use(std::integral_constant<int, BITS>{});
}

// ---- The query-major scan

// Queues the projection, in fp32, of some vectors to out[place in the set][components].
void project(const Workspace& workspace, const ScalarView& codes, const float* vectors,
             const QuerySet& set, float* out);

// `budget` is the scratch to aim for.
std::unique_ptr<CodeScan> make_query_major_scan(Arena& arena, const CodeSearch& search,
                                                const ScalarView& codes, size_t budget);

// As GpuCodec::scan_groups().
void scan_scalar_groups(const Workspace& workspace, const Pages& pages, const ScalarView& codes,
                        const Queries& queries, const Groups& groups, float* scratch);

// ---- The list-major scan, which runs on whole batches only

std::unique_ptr<CodeScan> make_list_major_scan(Arena& arena, const CodeSearch& search,
                                               const ScalarView& codes);

size_t projection_tile_bytes(const ScalarShape& shape);
void write_projection_tiles(const Workspace& workspace, const ScalarView& codes, std::byte* tiles);

// A batch of queries as that scan takes them. A pair's score is its base, plus the row's term, plus
// the row's scale times the query's factor times the product of their bytes.
struct ByteQueries {
  ByteQueries(Arena& arena, const CodeSearch& search, const ScalarView& codes);

  // Queues the work. It asks for a retry of the queries that bytes cannot hold closely enough.
  void make(const Workspace& workspace, const ScalarView& codes, const ProbedQueries& input,
            int count, uint8_t* retries, uint32_t* counts_to_clear) const;

  std::byte* tiles;  // before their projection
  uint32_t* bytes;   // [query][padded_components() / 4], each chunk as the page product takes it
  float* factors;    // [query]
  float* bases;      // [query][probe]
};

}  // namespace gpuann::cuda
