// Projects a large batch of queries on tensor cores, and rounds them to signed bytes. With m the
// centre, a query becomes P (q - m) once, and serves every list: under L2 the rest of P (q - o)
// is in the rows' terms.
//
// P ends in a random rotation, so each of n components is nearly normal, with a deviation of at
// most |q - m| / sqrt(n). The scale is therefore known before the product, whose epilogue can
// round.
#include <algorithm>

#include "cuda/codec/scalar/scans.cuh"
#include "cuda/device/score.cuh"
#include "cuda/gemm/gemm.cuh"

namespace gpuann::cuda {
namespace {

// That the bytes span. One component in 150,000 lies beyond, and not far.
constexpr float kDeviations = 4.5F;

// Rounding has the deviation kDeviations / 127 / sqrt(12) = 0.01 of a component's, so it moves a
// product by 0.01 |q - m| |r| / sqrt(n), where a code of 4 bits moves it by 0.1 |q - o| |r| /
// sqrt(n). A query is retried if its nearest origin is so many times nearer than the centre.
constexpr float kMostReach = 8;

constexpr int slabs_of(const ScalarShape& shape) { return ceil_div(shape.dimension, kSlabDepth); }

// In the page product lane t of each four has group t of a chunk, and 16 bytes of a query hold one
// field of all four groups.
constexpr int component_of_byte(int byte) {
  constexpr int kChunk = ScalarView::kChunk;
  return byte / kChunk * kChunk + byte % 16 / 4 * ScalarShape::kGroupComponents +
         byte % kChunk / 16 * 4 + byte % 4;
}

// A warp for each byte of a query, in whole tiles.
__global__ void write_tiles(const ScalarView codes, std::byte* tiles) {
  const int byte = warp_item();
  const size_t component = component_of_byte(byte);
  const ScalarShape& shape = codes.shape;
  write_line<kTileRows>(tiles, byte / kTileRows,
                        line_of_row(byte % kTileRows / kGroupRows, byte % kGroupRows),
                        slabs_of(shape), [&](int i) {
                          const bool real = component < shape.components && i < shape.dimension;
                          return real ? codes.projection[component * shape.dimension + i] : 0;
                        });
}

__device__ float base_of(const ScalarView& codes, const ProbedQueries& input, uint32_t query,
                         uint32_t probe) {
  const Queries& queries = input.queries;
  const FloatVector origin(codes.origins + size_t{input.list(query, probe)} * queries.dimension);
  return exact_score(queries[query], origin, queries.dimension, queries.inner_product);
}

// A warp for each pair, where probing gave no distances.
__global__ void score_origins(const ScalarView codes, const ProbedQueries input, int count,
                              float* bases) {
  pdl_wait();
  const int64_t query = warp_item() / input.probes.capacity;
  const uint32_t probe = warp_item() % input.probes.capacity;
  if (query >= count || probe >= input.probes.counts[query]) return;
  const float base = base_of(codes, input, query, probe);
  if (lane_id() == 0) bases[warp_item()] = base;
}

// A warp for each query writes its side of the product, its factor and its bases.
__global__ void scale_queries(const ScalarView codes, const ProbedQueries input, int count,
                              const ByteQueries out, uint8_t* retries, uint32_t* counts_to_clear) {
  pdl_wait();
  const int64_t query = warp_item();
  if (query >= count) return;
  const Queries& queries = input.queries;
  const int dimension = queries.dimension;
  const float moved = queries.inner_product ? 0 : -1;
  const auto component = [&](int i) {
    return fmaf(moved, __ldg(codes.centre + i), __ldg(queries[query] + i));
  };
  float square = 0;
#pragma unroll 8
  for (int i = lane_id(); i < dimension; i += 32) square = fmaf(component(i), component(i), square);
  const float reach = sqrtf(warp_sum(square));
  const float step = reach * fminf(kDeviations * rsqrtf(codes.shape.components), 1) / INT8_MAX;
  const bool has_scale = reach > 0x1p-50F && reach < 0x1p60F;  // its square is far from the limits
  const float scale = has_scale ? 1 / step : 0;
  write_line<kTileQueries>(
      out.tiles, query / kTileQueries, query % kTileQueries, slabs_of(codes.shape),
      [&](int i) { return component(min(i, dimension - 1)) * (i < dimension ? scale : 0); });

  const uint32_t probes = input.probes.counts[query];
  const size_t first_pair = query * input.probes.capacity;
  float nearest = INFINITY;
  for (uint32_t first = 0; first < probes; first += 32) {
    const uint32_t mine = first + lane_id();
    float base = mine < probes ? input.distances[first_pair + mine] : INFINITY;
    for (unsigned lanes = __ballot_sync(kAllLanes, isnan(base)); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const float exact = base_of(codes, input, query, first + lane);
      if (lane_id() == lane) base = exact;
    }
    if (mine < probes) out.bases[first_pair + mine] = base;
    nearest = fminf(nearest, warp_min(base));
  }
  if (lane_id() != 0) return;
  out.factors[query] = has_scale ? (queries.inner_product ? -1 : -2) * step : 0;
  counts_to_clear[query] = 0;
  const bool too_coarse = !queries.inner_product && !(reach <= kMostReach * sqrtf(nearest));
  if (probes != 0 && (!has_scale || too_coarse)) retries[query] = 1;
}

struct ProjectionJob {
  uint32_t* bytes;
  int queries;
  int bytes_each;
};

// Lines past the last query hold junk, which goes no further than their own accumulators.
__global__ void __launch_bounds__(kGemmThreads, 1)
    project_tiles(const ProjectionJob job, const Band band) {
  pdl_wait();
  const int warp = uniform(warp_id());
  Mainloop mainloop(Slabs(band), band.stages, warp);
  Accumulators acc = {};
  for (TileScheduler pair(band); pair.exists(); pair.advance()) {
    mainloop.multiply(acc, false);
    for (int slab = 1; slab < band.slabs; ++slab) mainloop.multiply(acc, true);
    finish_products(acc);
    const int first_byte = pair.my_group() * kGroupRows;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const size_t query = pair.my_query(warp) + 8 * h;
      if (query >= job.queries || first_byte >= job.bytes_each) break;
      auto* const out =
          reinterpret_cast<uint4*>(job.bytes + (query * job.bytes_each + first_byte) / 4);
#pragma unroll
      for (int row = 0; row < kGroupRows; row += 16) {
        const auto word = [&](int at) {
          const float* const four = acc + 2 * (row + at) + 2 * h;
          return pack_bytes(four[0], four[1], four[4], four[5]);
        };
        out[row / 16] = {word(0), word(4), word(8), word(12)};
      }
    }
    __syncwarp();
  }
}

}  // namespace

size_t projection_tile_bytes(const ScalarShape& shape) {
  return size_t{kLineBytes} * slabs_of(shape) * round_up(shape.components, kTileRows);
}

void write_projection_tiles(const Workspace& workspace, const ScalarView& codes, std::byte* tiles) {
  launch(write_tiles, warp_each(round_up(codes.shape.components, kTileRows)), workspace, codes,
         tiles);
}

ByteQueries::ByteQueries(Arena& arena, const CodeSearch& search, const ScalarView& codes)
    : tiles(arena.take<std::byte>(round_up(search.queries, kTileQueries) * slabs_of(codes.shape) *
                                  kLineBytes)),
      bytes(arena.take<uint32_t>(search.queries * codes.padded_components() / 4)),
      factors(arena.take<float>(search.queries)),
      bases(arena.take<float>(search.queries * search.probes)) {}

void ByteQueries::make(const Workspace& workspace, const ScalarView& codes,
                       const ProbedQueries& input, int count, uint8_t* retries,
                       uint32_t* counts_to_clear) const {
  ProbedQueries scored = input;
  if (input.distances == nullptr) {
    launch_pdl(score_origins, warp_each(int64_t{count} * input.probes.capacity), workspace, codes,
               input, count, bases);
    scored.distances = bases;
  }
  launch_pdl(scale_queries, warp_each(count), workspace, codes, scored, count, *this, retries,
             counts_to_clear);
  const int bytes_each = codes.padded_components();
  launch_gemm(project_tiles, workspace,
              {tiles, count, codes.tiles, bytes_each, slabs_of(codes.shape)},
              ProjectionJob{bytes, count, bytes_each});
}

}  // namespace gpuann::cuda
