#include "src/codec/scalar/scalar_kind.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <optional>
#include <vector>

#include "src/codec/pca.hpp"
#include "src/codec/scalar/forecast.hpp"
#include "src/codec/scalar/projection.hpp"

namespace gpuann {
namespace {

// ---- The shapes to choose among

// A GPU scans this many components at a time. To drop fewer than a third of them gains little, and
// finding the axes takes time with the square of their number.
constexpr int32_t kComponentStep = 128;
constexpr int32_t kMostDefaultAxes = 1536;

// A shorter code saves next to nothing, beside a row's id and two floats.
constexpr int32_t kFewestCodeBits = 256;

// A scan's time grows as if each component had this many more bits.
constexpr int32_t kBitsToMultiply = 4;

// What a shape must be forecast to reach. Held-out rows may be too few to show the differences
// within small clusters, so their residuals are judged as rows too. Those are further apart than
// true neighbours, and have a lower goal.
struct RecallGoal {
  int32_t depth;
  double of_rows;
  double of_residuals;
};
constexpr RecallGoal kRerankedGoal{3 * RecallForecast::kHits, 0.99, 0.95};
constexpr RecallGoal kRerankedGpuGoal{2 * RecallForecast::kHits, 0.99, 0.9};  // bits cost it less
constexpr RecallGoal kPlainGoal{RecallForecast::kHits, 0.95, 0.9};

// For queries that are unlike the rows, and so lie more along the axes that are dropped.
constexpr double kDroppedMargin = 1.4;

bool reranks(const Settings& settings) { return settings.refine == GPUANN_ON; }

// Ascending. Axes are learned from `points`.
std::vector<int32_t> component_choices(int32_t dimension, const Settings& settings,
                                       int64_t points) {
  if (settings.components != 0) return {settings.components};
  const auto most = std::min<int64_t>({2 * dimension / 3, kMostDefaultAxes, points / 2});
  std::vector<int32_t> choices;
  for (int32_t each = kComponentStep / 2; each <= most; each += std::min(each, kComponentStep))
    choices.push_back(each);
  choices.push_back(dimension);
  return choices;
}

// The cheapest first. Bits that are no power of two are slower to unpack, and pay only where the
// codes are all of a row's memory.
std::vector<ScalarShape> shape_choices(int32_t dimension, const Settings& settings,
                                       std::span<const int32_t> cuts) {
  std::vector<ScalarShape> shapes;
  for (const int32_t components : cuts) {
    for (int32_t bits = 1; bits <= kMaxScalarBits;
         bits += reranks(settings) && settings.bits == 0 ? bits : 1) {
      const bool ample = components * bits >= kFewestCodeBits || bits == kMaxScalarBits;
      if (settings.bits == 0 ? ample : bits == settings.bits)
        shapes.push_back({dimension, components, bits});
    }
  }
  std::ranges::stable_sort(shapes, {}, [](const ScalarShape& shape) {
    return shape.components * (shape.bits + kBitsToMultiply);
  });
  return shapes;
}

// Where the rows can show nothing.
ScalarShape cautious_shape(int32_t dimension, const Settings& settings) {
  ScalarShape shape{dimension, settings.components != 0 ? settings.components : dimension,
                    settings.bits};
  const bool half_will_do =
      reranks(settings) && shape.components * kMaxScalarBits / 2 >= kFewestCodeBits;
  if (shape.bits == 0) shape.bits = half_will_do ? kMaxScalarBits / 2 : kMaxScalarBits;
  return shape;
}

// ---- Training

constexpr const char* kProjectionTask = "training the projection";

// The first of the sample's points are held out, and the axes are learned from the next.
struct PointCounts {
  int64_t held_out;
  int64_t fitted;
};

// A row that is much of its own centroid has too short a residual to judge by.
PointCounts count_points(const TrainParams& params, const Settings& settings, int64_t sample) {
  constexpr int64_t kUsualPoints = 2048;
  constexpr int64_t kPointsPerComponent = 4;
  constexpr int64_t kMostFloats = 3 << 23;
  constexpr int64_t kFewestPerList = 8;
  const int64_t most = kMostFloats / params.dimension;
  int64_t held_out = std::min({kUsualPoints, sample / 2, most / 2});
  if (held_out < HeldOutRows::kFewest || sample < kFewestPerList * params.lists ||
      (settings.components != 0 && settings.bits != 0))
    held_out = 0;
  return {held_out, std::min({std::max(2 * kUsualPoints, kPointsPerComponent * params.dimension),
                              sample - held_out, most})};
}

// The most components that need axes: to keep all takes none.
int32_t axes_needed(int32_t dimension, std::span<const int32_t> cuts) {
  if (cuts.back() < dimension) return cuts.back();
  return cuts.size() > 1 ? cuts[cuts.size() - 2] : 0;
}

class ProjectionTrainer {
 public:
  ProjectionTrainer(Context& context, const TrainParams& params, const Settings& settings,
                    TrainingSample& sample, const Ivf& ivf, Call& call)
      : params_(params),
        settings_(settings),
        goal_(!reranks(settings)   ? kPlainGoal
              : context.has_gpus() ? kRerankedGpuGoal
                                   : kRerankedGoal),
        random_(sample.random),
        algebra_(context.threads(), call),
        counts_(count_points(params, settings, sample.count)),
        shape_(cautious_shape(params.dimension, settings)),
        cuts_(counts_.held_out != 0 ? component_choices(params.dimension, settings, counts_.fitted)
                                    : std::vector{shape_.components}) {
    const int32_t dimension = params.dimension;
    const int32_t axes = axes_needed(dimension, cuts_);
    if (axes == 0 && counts_.held_out == 0) return;
    MemoryMeter& meter = context.host_meter();
    const int64_t count = counts_.held_out + (axes != 0 ? counts_.fitted : 0);
    std::optional<Residuals> points;
    if (counts_.held_out != 0)
      points.emplace(*sample.points, counts_.held_out, dimension, meter, call);
    sample.points->keep_residuals(count, ivf.centroids, call);
    Residuals residuals(*sample.points, count, dimension, meter, call);
    sample.points.reset();

    const Charge charge(meter, working_bytes(counts_, dimension, axes));
    call.report(kProjectionTask, 1, kSteps);
    if (axes != 0)
      axes_ = leading_axes(algebra_, residuals.values().last(counts_.fitted * dimension), dimension,
                           axes, random_);
    call.report(kProjectionTask, 2, kSteps);
    const double scale = residuals.scale();
    const std::span first =
        residuals.values().first(std::min(count, kPointsForDropped) * dimension);
    const std::vector<float> some(first.begin(), first.end());
    if (points) choose_shape(*points, residuals);
    if (shape_.components < dimension) limit_dropped(some, scale, ivf);
  }

  static constexpr int64_t kSteps = 3;

  static uint64_t working_bytes(PointCounts counts, int32_t dimension, int32_t axes) {
    return (axes != 0 ? leading_axes_bytes(counts.fitted, dimension, axes) : 0) +
           (counts.held_out != 0 ? RecallForecast::bytes(counts.held_out, dimension) : 0);
  }

  std::unique_ptr<ScalarQuantizer> finish(MemoryMeter& meter) {
    auto quantizer = std::make_unique<ScalarQuantizer>(shape_);
    const Charge charge(meter, quantizer->table_bytes());
    quantizer->most_dropped = most_dropped_;
    const int64_t dimension = shape_.dimension;
    std::vector<float>& projection = quantizer->projection;
    projection.reserve(shape_.components * dimension);
    for (int64_t i = 0; i < shape_.components; ++i) {
      algebra_.checkpoint();
      if (shape_.components < dimension) {
        std::ranges::copy(axes_.view()[i], std::back_inserter(projection));
      } else {
        projection.resize(projection.size() + dimension);
        projection[i * dimension + i] = 1;
      }
    }
    rotate_at_random(algebra_, projection, shape_.dimension, random_);
    return quantizer;
  }

 private:
  static constexpr int64_t kPointsForDropped = 512;

  double most_dropped_of(std::span<const float> vectors) const {
    const MatrixView rows{vectors, shape_.dimension};
    const OwnedMatrix along = algebra_.row_products(rows, axes_.view());
    double most = 0;
    for (int64_t i = 0; i < rows.rows(); ++i) {
      const auto kept = along.view()[i].first(shape_.components);
      most = std::max<double>(most, dot_product(rows[i], rows[i]) - dot_product(kept, kept));
    }
    return most;
  }

  // A row less the mean is its residual, and at most the difference of two centroids. `residuals`
  // have been multiplied by `scale`.
  void limit_dropped(std::span<const float> residuals, double scale, const Ivf& ivf) {
    constexpr double kMargin = 2;
    std::vector<float> steps(std::min<int64_t>(ivf.lists - 1, kPointsForDropped) * ivf.dimension);
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i] =
          static_cast<float>(scale * (double{ivf.centroids[i + ivf.dimension]} - ivf.centroids[i]));
    const double most =
        kMargin * (most_dropped_of(residuals) + most_dropped_of(steps)) / scale / scale;
    if (most < most_dropped_) most_dropped_ = static_cast<float>(most);
  }

  // The cheapest that is forecast to do; or else the finest.
  void choose_shape(Residuals& points, Residuals& residuals) {
    const int32_t dimension = params_.dimension;
    const std::span held_out = residuals.values().first(points.values().size());
    if (std::ranges::all_of(held_out, [](float each) { return each == 0; })) return;
    const double scale = std::min(points.scale(), residuals.scale());
    multiply_all(points.values(), scale / points.scale());
    multiply_all(held_out, scale / residuals.scale());
    const HeldOutVectors rows(algebra_, {points.values(), dimension}, axes_.view());
    const HeldOutVectors rests(algebra_, {held_out, dimension}, axes_.view());
    const bool by_product = traits_of(params_.metric).inner_product;
    const RecallForecast of_rows(algebra_, {rows, rests, by_product, params_.expected_rows}, cuts_,
                                 random_);
    const RecallForecast of_residuals(algebra_, {rests, rests, by_product, params_.expected_rows},
                                      cuts_, random_);

    const std::vector<ScalarShape> shapes = shape_choices(dimension, settings_, cuts_);
    std::vector<uint8_t> suffices(shapes.size());
    algebra_.share(std::ssize(shapes), 1, [&](Piece task) {
      const ScalarShape& shape = shapes[task.start];
      const bool finds_rows = of_rows.recall(shape, goal_.depth, kDroppedMargin) >= goal_.of_rows;
      suffices[task.start] = static_cast<uint8_t>(
          finds_rows && of_residuals.recall(shape, goal_.depth, 1) >= goal_.of_residuals);
    });
    shape_ = shapes[std::find(suffices.begin(), suffices.end() - 1, 1) - suffices.begin()];
  }

  const TrainParams& params_;
  const Settings& settings_;
  RecallGoal goal_;
  Random& random_;
  MatrixAlgebra algebra_;
  PointCounts counts_;
  ScalarShape shape_;
  std::vector<int32_t> cuts_;  // the numbers of components to choose among
  OwnedMatrix axes_;
  float most_dropped_ = std::numeric_limits<float>::max();
};

class ScalarKind final : public CodecKind {
 public:
  void fill_defaults(int32_t /*dimension*/, Settings& /*settings*/) const override {}

  void note_choices(const Codec& trained, Settings& settings) const override {
    const ScalarShape& shape = dynamic_cast<const ScalarQuantizer&>(trained).shape;
    settings.components = shape.components;
    settings.bits = shape.bits;
  }

  int32_t code_bytes(const Settings& settings) const override {
    if (settings.components == 0 || settings.bits == 0) return 0;
    return ScalarShape{kMaxDimension, settings.components, settings.bits}.code_bytes();
  }

  int64_t min_training_rows(const Settings& settings) const override {
    return std::max(settings.lists, 1);
  }

  void check_trainable(int32_t dimension, const Settings& settings, const char* rows_are,
                       int64_t rows) const override {
    if (rows < min_training_rows(settings)) {
      refuse(rows_are, rows, ", but training needs at least ", min_training_rows(settings),
             " rows: one for each list");
    }
    check_option("components", settings.components, 1, dimension);
  }

  // The largest that training may choose.
  std::unique_ptr<Codec> untrained(int32_t dimension, const Settings& settings) const override {
    ScalarShape shape = cautious_shape(dimension, settings);
    if (settings.bits == 0) shape.bits = kMaxScalarBits;
    return std::make_unique<ScalarQuantizer>(shape);
  }

  CodecMemory estimate(const TrainParams& params, const Settings& settings,
                       int64_t points) const override {
    const int32_t dimension = params.dimension;
    const PointCounts counts = count_points(params, settings, points);
    const int32_t axes =
        axes_needed(dimension, component_choices(dimension, settings, counts.fitted));
    return {sizeof(float) * dimension * (2 * counts.held_out + counts.fitted) +
            ProjectionTrainer::working_bytes(counts, dimension, axes) +
            untrained(dimension, settings)->table_bytes()};
  }

  std::unique_ptr<Codec> train(Context& context, const TrainParams& params,
                               const Settings& settings, TrainingSample sample, Ivf& ivf,
                               Call& call) const override {
    call.report(kProjectionTask, 0, ProjectionTrainer::kSteps);
    auto quantizer = ProjectionTrainer(context, params, settings, sample, ivf, call)
                         .finish(context.host_meter());
    call.report(kProjectionTask, ProjectionTrainer::kSteps, ProjectionTrainer::kSteps);
    return quantizer;
  }

  void check_saved(int32_t dimension, const Settings& settings) const override {
    checked("the number of components", settings.components, 0, dimension);
  }

  std::unique_ptr<Codec> read(Reader& in, int32_t dimension,
                              const Settings& settings) const override {
    auto quantizer = std::make_unique<ScalarQuantizer>(ScalarShape{
        dimension, checked("the number of components", settings.components, 1, dimension),
        checked("the number of bits", settings.bits, 1, kMaxScalarBits)});
    quantizer->projection =
        in.array<float>(quantizer->table_bytes() / sizeof(float), "the projection");
    quantizer->most_dropped = in.array<float>(1, "the limit on what a code drops")[0];
    return quantizer;
  }
};

constexpr ScalarKind kScalarKind;

}  // namespace

const CodecKind& scalar_kind() { return kScalarKind; }

}  // namespace gpuann
