#include "src/codec/pca.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpuann {
namespace {

constexpr const char* kRotationTask = "training the rotation";
constexpr int64_t kPointsInProduct = 1024;

// A row for each component of the points.
Transform transposed(std::span<const float> points, int32_t dimension) {
  const size_t count = points.size() / dimension;
  Transform columns{static_cast<int32_t>(count), dimension, std::vector<float>(points.size()), {}};
  for (int32_t i = 0; i < dimension; ++i) {
    for (size_t point = 0; point < count; ++point) {
      columns.matrix[i * count + point] = points[point * dimension + i];
    }
  }
  return columns;
}

// Scaled so that its largest element is 1. Residuals have no mean to take out.
std::vector<float> covariance(Device& device, const Residuals& residuals, int64_t count,
                              Call& call) {
  const int32_t dimension = residuals.dimension();
  std::vector<float> sums(static_cast<size_t>(dimension) * dimension);
  std::vector<float> product(sums.size());
  for_each_piece(count, kPointsInProduct, [&](Piece points) {
    call.report(kRotationTask, points.start, count);
    const Transform columns = transposed(residuals.values(points), dimension);
    DeviceTransform(device, columns).apply(columns.matrix, product, call);
    add_multiple(sums, 1, product);
  });
  if (const double largest = std::ranges::max(sums); largest > 0) multiply_all(sums, 1 / largest);
  return sums;
}

}  // namespace

Residuals::Residuals(Sample& sample, int64_t count, int32_t dimension, MemoryMeter& meter,
                     Call& call)
    : dimension_(dimension),
      charge_(meter, count * dimension * sizeof(float)),
      values_(count * dimension) {
  call.checkpoint();
  sample.read(values_, call);
  call.checkpoint();
  const float largest = largest_magnitude(values_);
  if (largest > 0) scale_ = std::ldexp(1.0, -std::ilogb(largest));
  multiply_all(values_, scale_);
}

std::unique_ptr<Sample> Residuals::to_device(Device& device, Piece points, Call& call) const {
  std::vector<int64_t> all(points.count);
  std::iota(all.begin(), all.end(), 0);
  return device.sample({values(points).data(), ElementType::f32, dimension_, points.count}, false,
                       all, call);
}

void multiply_all(std::span<float> values, double factor) {
  if (factor == 1) return;
  for (float& value : values) value = static_cast<float>(value * factor);
}

DeviceTransform::DeviceTransform(Device& device, const Transform& transform)
    : model_(std::make_shared<const Model>(
          Model{transform.inputs, Metric::l2, {transform}, VectorType::f32, std::nullopt})),
      store_(device.create_store(model_, {})) {}

void DeviceTransform::apply(std::span<const float> vectors, std::span<float> out,
                            Call& call) const {
  const int32_t inputs = model_->dimension;
  const Rows rows{vectors.data(), ElementType::f32, inputs, std::ssize(vectors) / inputs};
  const std::span bytes(reinterpret_cast<uint8_t*>(out.data()), out.size_bytes());
  for_each_piece(rows.count, store_->batch_rows(), [&](Piece piece) {
    call.checkpoint();
    store_->encode(rows.slice(piece.start, piece.count), call)
        ->read({}, rows_of(bytes, piece, model_->vector_bytes()));
  });
}

Eigensystem principal_axes(Context& context, const Residuals& residuals, int64_t count,
                           Call& call) {
  Eigensystem axes = find_eigensystem(covariance(context.device(0), residuals, count, call),
                                      residuals.dimension(), context.threads(), call);
  call.report(kRotationTask, count, count);
  return axes;
}

// Two square matrices, and the solver's rotations with their spare room; or two copies of some
// points.
uint64_t principal_axes_bytes(int32_t dimension) {
  constexpr int64_t kSquaresOfSolver = 12;
  return sizeof(float) * dimension * (kSquaresOfSolver * dimension + 2 * kPointsInProduct);
}

}  // namespace gpuann
