#include "cuda/codec/scalar/scalar_codec.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cuda/codec/scalar/scans.cuh"
#include "cuda/gemm/product.hpp"
#include "cuda/pages/write_rows.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// ---- Encoding, with a warp for each row

__global__ void subtract_origins(const Residuals rows, const ScalarShape shape, float* residuals,
                                 uint32_t* codes) {
  const int64_t row = warp_item();
  if (row >= rows.count) return;
  const float* const origin = rows.origins + size_t{rows.lists[row]} * shape.dimension;
  float square = 0;
#pragma unroll 8
  for (int i = lane_id(); i < shape.dimension; i += 32) {
    const float component = __ldg(rows.vectors + row * shape.dimension + i) - __ldg(origin + i);
    residuals[row * shape.dimension + i] = component;
    square = fmaf(component, component, square);
  }
  square = fminf(warp_sum(square), FLT_MAX);
  if (lane_id() == 0)
    codes[row * shape.code_bytes() / 4 + shape.length_word()] = __float_as_uint(square);
}

// Sums are of components over the largest, so that they neither overflow nor vanish.
__global__ void round_components(const float* projected, int64_t count, const ScalarShape shape,
                                 uint32_t* codes) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const float* const z = projected + row * shape.components;
  uint32_t* const code = codes + row * shape.code_bytes() / 4;
  float largest = FLT_MIN;
  for (int i = lane_id(); i < shape.components; i += 32) largest = fmaxf(largest, fabsf(z[i]));
  largest = warp_max(largest);
  const auto component = [&](int i) { return i < shape.components ? z[i] / largest : 0; };
  float square = 0;
  for (int i = lane_id(); i < shape.components; i += 32)
    square = fmaf(component(i), component(i), square);
  square = warp_sum(square);
  const float to_steps = square != 0 ? 1 / (shape.step() * sqrtf(square / shape.components)) : 0;

  float product = 0;
  for (int group = 0; group < shape.groups(); ++group) {
    const float mine = component(group * ScalarShape::kGroupComponents + lane_id());
    const uint32_t field = shape.field_of(mine * to_steps);
    product = fmaf(mine, shape.level_of(field), product);
    // Lane 8 b + j fetches bit j of byte b.
    for (int word = 0; word < shape.bits; ++word) {
      const int bit = 8 * word + lane_id() % 8;
      const uint32_t source = __shfl_sync(kAllLanes, field, bit / shape.bits * 4 + lane_id() / 8);
      const uint32_t packed = __ballot_sync(kAllLanes, (source >> bit % shape.bits & 1) != 0);
      if (lane_id() == 0) code[group * shape.bits + word] = packed;
    }
  }
  product = warp_sum(product);
  if (lane_id() != 0) return;
  code[shape.scale_word()] = __float_as_uint(product > 0 ? square / product * largest : 0);
}

// For write_to_pages(): the term of the list-major scan under L2.
struct ScalarTerms {
  ScalarView codes;

  __device__ void write(const PageLayout& layout, uint32_t list, uint32_t* code) const {
    const ScalarShape& shape = codes.shape;
    const float* const origin = codes.projected_origins + size_t{list} * shape.components;
    const float product = product_with_code(shape, code, [&](int i) { return origin[i]; });
    if (lane_id() != 0) return;
    const float scale = __uint_as_float(code[shape.scale_word() * kPageRows]);
    const float square = __uint_as_float(code[shape.length_word() * kPageRows]);
    code[layout.term_at(0)] = __float_as_uint(fmaf(2 * scale, product, square));
  }
};

// ---- Choosing a scan

double scores_of(const CodeSearch& search) {
  return static_cast<double>(search.queries) * search.rows_probed();
}

double query_major_seconds(const CodeSearch& search, const ScalarShape& shape) {
  return static_cast<double>(search.queries) * search.probes * tuning::kScalarSecondsPerPair +
         scores_of(search) * tuning::scalar_row_seconds(shape.code_bytes());
}

// It costs more to start, but reads a row once for all the queries that probe it. Under a filter,
// or in lists that have drifted, it is likely to gather twice.
double list_major_seconds(const CodeSearch& search, const ScalarView& codes) {
  const auto rows = static_cast<double>(search.lists.statistics.rows);
  const double rows_read = rows * -std::expm1(-scores_of(search) / std::max(rows, 1.0));
  const double pass = rows_read * tuning::scalar_row_seconds(codes.shape.code_bytes()) +
                      scores_of(search) * tuning::scalar_pair_seconds(codes.padded_components());
  const ListStatistics& all = search.lists.statistics;
  const bool is_uneven = all.typical_rows() * all.lists > tuning::kMostEvenImbalance * rows;
  return tuning::kScalarListMajorStartSeconds + (is_uneven ? 2 : 1) * pass;
}

struct Tables {
  Tables(Arena& arena, const Model& model)
      : projection(arena.take<float>(size_t{1} * scalar_of(model).shape.components *
                                     model.ivf->dimension)),
        projected_origins(
            arena.take<float>(size_t{1} * model.lists() * scalar_of(model).shape.components)),
        tiles(arena.take<std::byte>(projection_tile_bytes(scalar_of(model).shape))) {}

  float* projection;
  float* projected_origins;
  std::byte* tiles;
};

size_t estimate_bytes(const Model& model) {
  Arena sizing;
  Tables(sizing, model);
  return sizing.peak();
}

class ScalarCodec final : public GpuCodec {
 public:
  ScalarCodec(const Workspace& workspace, const Model& model, const GpuIvf& ivf,
              const StoreOptions& options)
      : memory_(workspace.gpu().heap(), estimate_bytes(model)) {
    const ScalarQuantizer& quantizer = scalar_of(model);
    Arena arena(memory_.data(), nullptr);
    const Tables tables(arena, model);
    codes_ = {quantizer.shape, tables.projection, ivf.origins(), ivf.centre()};
    workspace.copy(tables.projection, quantizer.projection.data(),
                   quantizer.projection.size() * sizeof(float));
    if (!traits_of(model.metric).inner_product) {
      codes_.projected_origins = tables.projected_origins;
      project(workspace, codes_, codes_.origins, QuerySet{model.lists()}, tables.projected_origins);
    }
    if (options.half_scoring &&
        ScanShape::can_hold(codes_.decoder_shape(), workspace.gpu().shared_bytes())) {
      codes_.tiles = tables.tiles;
      write_projection_tiles(workspace, codes_, tables.tiles);
    }
    workspace.wait();
  }

  size_t bytes() const override { return memory_.bytes(); }

  size_t encode_scratch_bytes(int64_t rows) const override {
    return Blas::kScratchBytes + sizeof(float) * rows * (shape().dimension + shape().components);
  }

  void encode(const Workspace& workspace, const Residuals& rows, uint8_t* scratch,
              uint8_t* codes) const override {
    const auto count = static_cast<int>(rows.count);
    auto* const residuals = reinterpret_cast<float*>(scratch + Blas::kScratchBytes);
    float* const projected = residuals + rows.count * shape().dimension;
    auto* const words = reinterpret_cast<uint32_t*>(codes);
    launch(subtract_origins, warp_each(count), workspace, rows, shape(), residuals, words);
    multiply(
        workspace,
        {residuals, codes_.projection, projected, count, shape().components, shape().dimension},
        reinterpret_cast<std::byte*>(scratch));
    launch(round_components, warp_each(count), workspace, projected, rows.count, shape(), words);
  }

  void write_rows(const Workspace& workspace, const Pages& pages,
                  const PlacedRows& rows) const override {
    launch(write_to_pages<ScalarTerms>, warp_each(rows.count * pages.layout.copies), workspace,
           pages, ScalarTerms{codes_}, shape().code_bytes(), rows);
  }

  void scan_groups(const Workspace& workspace, const Pages& pages, const Queries& queries,
                   const Groups& groups, float* scratch) const override {
    scan_scalar_groups(workspace, pages, codes_, queries, groups, scratch);
  }

  double scan_seconds(const CodeSearch& search) const override {
    const double by_query = query_major_seconds(search, shape());
    if (codes_.tiles == nullptr || search.has_predicates) return by_query;
    return std::min(by_query, list_major_seconds(search, codes_));
  }

  CodeScans make_scans(Arena& arena, const CodeSearch& search) const override {
    const size_t shared = arena.mark();
    CodeScans scans{.takes_distances = chooses_list_major(search)};
    if (scans.takes_distances) scans.fast = make_list_major_scan(arena, search, codes_);
    arena.rewind(shared);
    const size_t budget = scans.fast ? tuning::kRetryScoreBytes : tuning::kScanScoreBytes;
    scans.fallback = make_query_major_scan(arena, search, codes_,
                                           std::min(search.gpu.scratch_cap() / 4, budget));
    return scans;
  }

 private:
  const ScalarShape& shape() const { return codes_.shape; }

  bool chooses_list_major(const CodeSearch& search) const {
    const bool wanted = search.asked == Scan::fastest ? list_major_seconds(search, codes_) <
                                                            query_major_seconds(search, shape())
                                                      : search.asked == Scan::list_major;
    return wanted && codes_.tiles != nullptr &&
           list_major_fits(search, [&](Arena& arena, const CodeSearch& lone) {
             make_list_major_scan(arena, lone, codes_);
           });
  }

  Allocation memory_;
  ScalarView codes_{};
};

std::unique_ptr<GpuCodec> make(const Workspace& workspace, const Model& model, const GpuIvf& ivf,
                               const StoreOptions& options) {
  return std::make_unique<ScalarCodec>(workspace, model, ivf, options);
}

int row_terms(const Model& model, const StoreOptions& /*options*/) {
  return traits_of(model.metric).inner_product ? 0 : 1;
}

}  // namespace

const CodecKind kScalarCodec{make, estimate_bytes, row_terms};

}  // namespace gpuann::cuda
