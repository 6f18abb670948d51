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
             (shape.dimension + model.lists()) +
         ByteMatrix::bytes(shape.components, shape.dimension);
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
      zeros_(round_up(shape_.dimension, shape_.kGroupComponents)),
      projection_(kernels,
                  {scalar_of(model).projection.data(), shape_.dimension, shape_.components},
                  zeros_.data()) {
  if (inner_product() || !model.ivf->by_residual) return;
  projected_origins_.resize(int64_t{model.lists()} * width());
  project(resources.threads, {model.ivf->centroids.data(), shape_.dimension, model.lists()},
          origins_.centre(), projected_origins_.data());
}

// Threads that outnumber the blocks of points share out the rows of the projection.
void ScalarSource::project(ThreadPool& threads, Points points, const float* from,
                           float* out) const {
  constexpr int64_t kPointsOfTask = 16;
  const int64_t blocks = ceil_div(points.count, kPointsOfTask);
  const auto worthwhile =
      static_cast<int64_t>(projecting_cycles(points.count)) / kCyclesWorthSharing;
  const int64_t parts =
      std::clamp<int64_t>(std::min(threads.threads() / blocks, worthwhile), 1, shape_.groups());
  threads.parallel_for(blocks * parts, [&](int64_t task) {
    const int64_t first = task / parts * kPointsOfTask;
    ByteMatrix::Vectors vectors;
    projection_.round(points.slice({first, std::min(kPointsOfTask, points.count - first)}), from, 1,
                      vectors);
    const Piece groups = even_share(shape_.groups(), parts, task % parts);
    const Piece rows{groups.start * shape_.kGroupComponents,
                     groups.count * shape_.kGroupComponents};
    projection_.multiply(vectors, rows, zeros(), out + first * width() + rows.start, width());
  });
}

uint64_t ScalarSource::bytes() const {
  return ByteMatrix::bytes(shape_.components, shape_.dimension) +
         sizeof(float) * projected_origins_.size();
}

}  // namespace gpuann::cpu
