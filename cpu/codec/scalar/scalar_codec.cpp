#include "cpu/codec/scalar/scalar_codec.hpp"

#include <algorithm>
#include <memory>
#include <vector>

namespace gpuann::cpu {
namespace {

constexpr int64_t kPointsInProjection = 48;

class ScalarEncoder final : public Encoder {
 public:
  ScalarEncoder(const ScalarQuantizer& quantizer, const Engine& engine, ThreadPool& threads)
      : shape_(quantizer.shape),
        projection_{shape_.dimension, shape_.components, quantizer.projection, {}},
        engine_(engine),
        threads_(threads) {}

  void encode(Points residuals, uint8_t* codes, const Call& call) const override {
    for_each_block(threads_, residuals.count, kPointsInProjection, [&](int64_t first, int64_t end) {
      call.checkpoint();
      std::vector<float> projected((end - first) * shape_.components);
      engine_.multiply(projection_, residuals.slice({first, end - first}), projected.data());
      for (int64_t i = first; i < end; ++i) {
        encode_scalars(shape_, {residuals[i], residuals[i + 1]},
                       rows_of(std::span(projected), {i - first, 1}, shape_.components),
                       codes + i * shape_.code_bytes());
      }
    });
  }

  uint64_t scratch_per_row() const override { return 0; }
  uint64_t bytes() const override { return sizeof(float) * projection_.matrix.size(); }

 private:
  ScalarShape shape_;
  Transform projection_;
  const Engine& engine_;
  ThreadPool& threads_;
};

std::unique_ptr<Encoder> make_scalar_encoder(const Model& model, const Engine& engine,
                                             const Resources& resources) {
  return std::make_unique<ScalarEncoder>(scalar_of(model), engine, resources.threads);
}

std::unique_ptr<CodeSource> make_scalar_source(const Model& model, const PagedLists& lists,
                                               const Kernels& kernels, const Resources& resources) {
  return std::make_unique<ScalarSource>(model, lists, kernels, resources);
}

uint64_t estimate_scalar_bytes(const Model& model) {
  const ScalarShape& shape = scalar_of(model).shape;
  return sizeof(float) * round_up(shape.components, shape.kGroupComponents) *
         (int64_t{2} * shape.dimension + model.lists());
}

}  // namespace

constinit const CodecKind kScalarKind = {make_scalar_encoder, make_scalar_source,
                                         estimate_scalar_bytes};

ScalarSource::ScalarSource(const Model& model, const PagedLists& lists, const Kernels& kernels,
                           const Resources& resources)
    : kernels_(kernels),
      lists_(lists),
      shape_(scalar_of(model).shape),
      metric_(model.metric),
      origins_(*model.ivf),
      zeros_(std::max<int64_t>(round_up(shape_.dimension, shape_.kGroupComponents),
                               kPointsInProjection)),
      projection_(kernels, shape_.dimension) {
  std::vector<const float*> axes(round_up(shape_.components, shape_.kGroupComponents), zeros());
  for (int32_t i = 0; i < shape_.components; ++i) axes[i] = scalar_of(model).axis(i).data();
  projection_.fill(axes, zeros(), 1, Multiplier::simd);
  if (inner_product() || !model.ivf->by_residual) return;
  projected_origins_.resize(int64_t{model.lists()} * width());
  project(resources.threads, {model.ivf->centroids.data(), shape_.dimension, model.lists()},
          origins_.centre(), projected_origins_.data());
}

// Threads that outnumber the blocks of points share out the strips of the projection.
void ScalarSource::project(ThreadPool& threads, Points points, const float* from,
                           float* out) const {
  const int32_t dimension = shape_.dimension;
  const int64_t blocks = ceil_div(points.count, kPointsInProjection);
  const int64_t worthwhile = int64_t{dimension} * width() / kernels_.lanes / kCyclesWorthSharing;
  const int64_t parts = std::clamp<int64_t>(std::min(threads.threads() / blocks, worthwhile), 1,
                                            projection_.strips());
  threads.parallel_for(blocks * parts, [&](int64_t task) {
    const int64_t first = task / parts * kPointsInProjection;
    const auto count = static_cast<int32_t>(std::min(kPointsInProjection, points.count - first));
    Uncleared<float> centred(int64_t{count} * dimension);
    for (int64_t i = 0; i < count; ++i)
      kernels_.centre(points[first + i], from, dimension, &centred[i * dimension]);
    projection_.multiply_strips({centred.data(), dimension, count, dimension}, zeros(),
                                even_share(projection_.strips(), parts, task % parts),
                                out + first * width());
  });
}

uint64_t ScalarSource::bytes() const {
  return sizeof(float) * (int64_t{width()} * shape_.dimension + projected_origins_.size());
}

}  // namespace gpuann::cpu
