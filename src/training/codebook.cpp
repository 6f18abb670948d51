#include "src/training/codebook.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "src/rotation/axes.hpp"
#include "src/rotation/device_transform.hpp"
#include "src/rotation/prospect.hpp"
#include "src/rotation/residuals.hpp"

namespace gpuann {
namespace {

constexpr int64_t kLeastPoints = 4096;
constexpr int64_t kPointsPerComponent = 8;
constexpr int64_t kMostPoints = 1 << 15;  // each is rotated, and passes through the host
constexpr int64_t kHeldOutPoints = 512;

// Learns from all the residuals but the last `held_out`. They are as they came until rotate().
class Trial {
 public:
  Trial(Context& context, CodebookTraining training, int64_t held_out, Call& call)
      : context_(context),
        call_(call),
        clustering_(training.clustering),
        residuals_(*training.residuals, std::min(training.count, kMostPoints),
                   clustering_.shape.dimension, context.host_meter(), call),
        fitted_{0, residuals_.count() - held_out},
        held_out_{fitted_.end(), held_out} {}

  std::vector<float> fit_codebook(Random& random) const {
    std::vector<float> codebook = run_kmeans(
        *residuals_.to_device(context_.device(0), fitted_, call_), clustering_, random, call_);
    multiply_all(codebook, 1 / residuals_.scale());
    return codebook;
  }

  double held_out_error(std::vector<float> codebook) const {
    multiply_all(codebook, residuals_.scale());
    return coding_error(*residuals_.to_device(context_.device(0), held_out_, call_),
                        clustering_.shape, std::move(codebook), call_);
  }

  // Gives `plain` with a rotation, and a codebook for it.
  Quantizer rotate(Quantizer plain, Random& random) {
    const int64_t count = std::min(fitted_.count, rotation_points(plain.shape.dimension));
    plain.transforms = {balanced_axes(context_, residuals_, count, plain.shape, call_)};
    const DeviceTransform rotation(context_.device(0), plain.transforms.front());
    rotation.apply(plain.centroids, plain.centroids, call_);
    rotation.apply(residuals_.values(), residuals_.values(), call_);
    plain.codebook = fit_codebook(random);
    return plain;
  }

 private:
  Context& context_;
  Call& call_;
  Clustering clustering_;
  Residuals residuals_;
  Piece fitted_;
  Piece held_out_;
};

}  // namespace

int64_t rotation_points(int32_t dimension) {
  return std::max(kLeastPoints, kPointsPerComponent * dimension);
}

uint64_t rotation_training_bytes(int64_t points, int32_t dimension) {
  return sizeof(float) * std::min(points, kMostPoints) * dimension + axes_bytes(dimension);
}

void train_codebook(Context& context, CodebookTraining training, Quantizer& quantizer,
                    Random& random, Call& call) {
  if (training.rotating == Rotating::always) {
    Trial trial(context, std::move(training), 0, call);
    quantizer = trial.rotate(std::move(quantizer), random);
    return;
  }
  quantizer.codebook = run_kmeans(*training.residuals, training.clustering, random, call);
  if (training.rotating == Rotating::never ||
      training.count < rotation_points(quantizer.shape.dimension) ||
      !rotation_is_promising(context, *training.residuals, training.count, quantizer, call)) {
    return;
  }
  Trial trial(context, std::move(training), kHeldOutPoints, call);

  // The quantizer's own codebook has seen the held-out residuals, and so would be flattered.
  const double plain_error = trial.held_out_error(trial.fit_codebook(random));
  Quantizer rotated = trial.rotate(quantizer, random);
  if (trial.held_out_error(rotated.codebook) < paying_share(quantizer.shape) * plain_error) {
    quantizer = std::move(rotated);
  }
}

}  // namespace gpuann
