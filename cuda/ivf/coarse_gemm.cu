#include "cuda/ivf/coarse_gemm.hpp"

#include "cuda/device/score.cuh"
#include "cuda/gemm/gemm.cuh"

namespace gpuann::cuda {
namespace {

// One warp writes a vector's side of the product (see CentroidView), and the margin of its scores.
// A vector far from all centroids is scaled down, and loses its |x|^2, which would drown the rest.
// For inner product the line is (x / 2, 0, |x| / 2 or 0, 0, 1) at any scale, and is not moved.
__global__ void round_vectors(const CentroidView centroids, const Queries vectors,
                              const QuerySet set, std::byte* tiles, float* margins,
                              ScoreFrame* frames, uint8_t* failures) {
  pdl_wait();
  const int64_t place = warp_item();
  if (place >= set.count) return;
  const uint32_t vector = set[place];
  const int dimension = vectors.dimension;
  const auto component = [&](int i) {
    return vectors[vector][i] - (vectors.inner_product ? 0 : centroids.centre[i]);
  };
  float square = 0;
#pragma unroll 8
  for (int i = lane_id(); i < dimension; i += 32) square = fmaf(component(i), component(i), square);
  const float length = sqrtf(warp_sum(square));

  const bool near =
      !vectors.inner_product && length * centroids.scale <= 2 * CentroidView::kLongest;
  const float scale = near ? centroids.scale : scale_to(length, CentroidView::kLongest);
  const float scaled_length = length * scale;
  const auto column = [&](int i) -> float {
    if (i < dimension) return component(i) * (vectors.inner_product ? scale / 2 : scale);
    if (i == dimension) return near ? scaled_length * scaled_length : 0;
    if (i == dimension + 1 && centroids.bonuses != nullptr) return scaled_length / 2;
    if (i <= dimension + 2) return vectors.inner_product ? 0 : scale / centroids.scale;
    return i == dimension + 3 ? 1 : 0;
  };
  write_line<kTileQueries>(tiles, place / kTileQueries, place % kTileQueries, centroids.slabs(),
                           column);

  if (lane_id() != 0) return;
  const float unit = 1 / scale / centroids.scale;
  const float lost = column(dimension) - __half2float(__float2half(column(dimension)));
  frames[vector] = {unit, near ? lost * unit : length * length};
  // The product is 2 x.c, so the margin is half_rounding() |x| |c|. A centroid that competes is
  // taken to be no farther from x than a typical one, so |c| <= |x| + (|x| + typical length).
  const float reach =
      near ? fminf(2 * scaled_length + centroids.typical_length, CentroidView::kLongest)
           : CentroidView::kLongest;
  // The second term is for fp16's subnormals, each off by up to 2^-25. With random signs those in
  // x, in c and in the score add up to about 2^-25 (|c| + |x| + 1), and 8 times that is allowed.
  // The third is two roundings of 2^-11 in the bonus of each of two scores.
  margins[vector] = centroids.rounding * scaled_length * reach +
                    0x1p-22F * (scaled_length + reach + 1) +
                    0x1p-9F * scaled_length * centroids.largest_bonus;
  // A square that overflowed or vanished gave no scale.
  failures[vector] = !isfinite(length) || (!near && length < 0x1p-60F);
}

// An epilogue takes the scores of one vector against one group. That of row r is at(r). What
// prepare() gives is loaded while the product runs.
struct AllScoresEpilogue {
  AllEstimates estimates;
  const uint8_t* excluded;
  int lists;
  int groups;

  __device__ float prepare(int /*place*/) const { return 0; }

  template <class At>
  __device__ __forceinline__ void apply(size_t place, int group, float /*prepared*/, At at) const {
    __half* const scores = estimates.scores + place * groups * kGroupRows;
    __half2 leasts[kGroupRows / 8];
#pragma unroll
    for (int row = 0; row < kGroupRows; row += 8) {
      const int list = CentroidView::list_at(group, row);
      uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) pairs[i] = pack_halves(at(row + 2 * i), at(row + 2 * i + 1));
      if (excluded != nullptr && list < lists) exclude(pairs, list);
      *reinterpret_cast<uint4*>(scores + list) = {pairs[0], pairs[1], pairs[2], pairs[3]};
      const auto* halves = reinterpret_cast<const __half2*>(pairs);
      leasts[row / 8] = __hmin2(__hmin2(halves[0], halves[1]), __hmin2(halves[2], halves[3]));
    }
    alignas(16) __half2 minima[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      minima[i] = __hmin2(__lows2half2(leasts[2 * i], leasts[2 * i + 1]),
                          __highs2half2(leasts[2 * i], leasts[2 * i + 1]));
    }
    reinterpret_cast<uint4*>(estimates.minima)[place * groups + group] =
        *reinterpret_cast<const uint4*>(minima);
  }

  // Turns the scores of excluded lists into NaN, which passes no comparison. A flag is 0 or 1.
  __device__ __forceinline__ void exclude(uint32_t (&pairs)[4], int list) const {
    constexpr uint32_t kNan = 0x7fff;
    const uint2 flags = *reinterpret_cast<const uint2*>(excluded + list);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      pairs[i] |= kNan * __byte_perm(i < 2 ? flags.x : flags.y, 0, i % 2 == 0 ? 0x4140 : 0x4342);
  }
};

// Writes a GroupBest. Comparisons run at half the rate of arithmetic, so the rows within the margin
// of the least are found by a steep, saturating product, which gives exactly 0 or 1. Each such row
// r adds the weight 64 + r: a total under 128 names the only one, and more means that there are
// several.
struct ArgminEpilogue {
  GroupBest* best;
  const float* margins;  // [place]
  size_t vectors;

  __device__ float prepare(int place) const { return margins[place]; }

  template <class At>
  __device__ __forceinline__ void apply(size_t place, int group, float margin, At at) const {
    constexpr int kChains = 4;
    constexpr float kSteep = 0x1p100F;
    float leasts[kChains];
#pragma unroll
    for (int row = 0; row < kGroupRows; ++row)
      leasts[row % kChains] = row < kChains ? at(row) : fminf(leasts[row % kChains], at(row));
    const float least = fminf(fminf(leasts[0], leasts[1]), fminf(leasts[2], leasts[3]));
    const float limit = (least + margin + GroupBest::kRounding * fabsf(least)) * kSteep;

    float weights[kChains] = {};
#pragma unroll
    for (int row = 0; row < kGroupRows; ++row) {
      weights[row % kChains] = fmaf(__saturatef(fmaf(at(row), -kSteep, limit)), kGroupRows + row,
                                    weights[row % kChains]);
    }
    const auto weight = static_cast<uint32_t>(weights[0] + weights[1] + weights[2] + weights[3]);
    const uint32_t tag = min(weight - kGroupRows, GroupBest::kCrowded);
    best[group * vectors + place] = {
        __uint_as_float((__float_as_uint(least) & ~GroupBest::kTagMask) | tag)};
  }
};

template <class Epilogue>
struct CoarseJob {
  Epilogue epilogue;
  int vectors;
};

// Lines past the last vector hold junk, which goes no further than their own accumulators. With
// SHORT_END the last of several slabs holds only a quarter of its columns, as it does for every
// multiple of 64 components.
template <class Epilogue, bool SHORT_END>
__global__ void __launch_bounds__(kGemmThreads, 1)
    estimate_tiles(const CoarseJob<Epilogue> job, const Band band) {
  pdl_wait();
  const int warp = uniform(warp_id());
  Mainloop mainloop(Slabs(band), band.stages, warp);
  Accumulators acc = {};
  for (TileScheduler pair(band); pair.exists(); pair.advance()) {
    mainloop.multiply(acc, false);
    const int first = pair.my_query(warp);
    const float prepared[2] = {job.epilogue.prepare(min(first, job.vectors - 1)),
                               job.epilogue.prepare(min(first + 8, job.vectors - 1))};
    for (int slab = 1; slab < band.slabs - int{SHORT_END}; ++slab) mainloop.multiply(acc, true);
    if constexpr (SHORT_END) mainloop.template multiply<kLineUnits / 4>(acc, true);
    finish_products(acc);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int place = first + 8 * h;
      if (place >= job.vectors) break;
      job.epilogue.apply(place, pair.my_group(), prepared[h],
                         [&](int row) { return acc[row / 2 * 4 + 2 * h + row % 2]; });
    }
    __syncwarp();
  }
}

template <class Epilogue>
void estimate(const Workspace& workspace, const CentroidView& centroids, const std::byte* tiles,
              int count, const Epilogue& epilogue) {
  const int last_columns = (centroids.dimension + CentroidView::kExtraColumns - 1) % kSlabDepth + 1;
  const bool short_end = centroids.slabs() > 1 && last_columns <= kSlabDepth / 4;
  launch_gemm(short_end ? estimate_tiles<Epilogue, true> : estimate_tiles<Epilogue, false>,
              workspace, {tiles, count, centroids.tiles, centroids.count, centroids.slabs()},
              CoarseJob<Epilogue>{epilogue, count});
}

}  // namespace

CoarseGemm::CoarseGemm(Arena& arena, const CentroidView& shape, int batch, int64_t most)
    : tiles_(arena.take<std::byte>(round_up(batch, kTileQueries) * bytes_each(shape))),
      margins_(arena.take<float>(most)),
      frames_(arena.take<ScoreFrame>(most)),
      failures_(arena.take<uint8_t>(most)) {}

void CoarseGemm::round(const Workspace& workspace, const CentroidView& centroids,
                       const Queries& vectors, const QuerySet& set) const {
  launch_pdl(round_vectors, warp_each(set.count), workspace, centroids, vectors, set, tiles_,
             margins_, frames_, failures_);
}

void CoarseGemm::estimate_all(const Workspace& workspace, const CentroidView& centroids,
                              const Queries& vectors, const QuerySet& set, const uint8_t* excluded,
                              const AllEstimates& estimates) const {
  round(workspace, centroids, vectors, set);
  estimate(workspace, centroids, tiles_, set.count,
           AllScoresEpilogue{estimates, excluded, centroids.count, centroids.groups()});
}

void CoarseGemm::estimate_best(const Workspace& workspace, const CentroidView& centroids,
                               const Queries& vectors, const QuerySet& set, GroupBest* best) const {
  round(workspace, centroids, vectors, set);
  estimate(workspace, centroids, tiles_, set.count,
           ArgminEpilogue{best, margins_ + set.first, static_cast<size_t>(set.count)});
}

}  // namespace gpuann::cuda
