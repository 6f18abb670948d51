#include "cuda/model/transforms.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/model/normalise.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

__global__ void normalise_rows(const float* from, float* to, int count, int dimension) {
  const int64_t row = warp_item();
  if (row < count) normalise_row(from + row * dimension, to + row * dimension, dimension);
}

constexpr int kRowsOfWarp = 4;

// Up to here a product is a matter of latency, and not worth loading cuBLAS for.
constexpr int kMostRowsWithoutBlas = 32;

// A warp for each output of each kRowsOfWarp rows.
__global__ void multiply_rows(const float* rows, int count, const float* matrix, int inputs,
                              int outputs, float* out) {
  const int64_t first = warp_item() / outputs * kRowsOfWarp;
  const int64_t output = warp_item() % outputs;
  if (first >= count) return;
  float sums[kRowsOfWarp] = {};
  for (int i = lane_id(); i < inputs; i += 32) {
    const float weight = matrix[output * inputs + i];
#pragma unroll
    for (int r = 0; r < kRowsOfWarp; ++r) {
      if (first + r < count) sums[r] = fmaf(weight, rows[(first + r) * inputs + i], sums[r]);
    }
  }
#pragma unroll
  for (int r = 0; r < kRowsOfWarp; ++r) {
    const float sum = warp_sum(sums[r]);
    if (lane_id() == 0 && first + r < count) out[(first + r) * outputs + output] = sum;
  }
}

__global__ void add_bias(float* rows, const float* bias, int count, int dimension) {
  const int64_t i = thread_item();
  if (i < int64_t{count} * dimension) rows[i] += bias[i % dimension];
}

// Whether a component of the output can be larger than the input is long.
bool lengthens(const Transform& step) {
  constexpr double kMostSquare = 1.01;
  for (size_t start = 0; start < step.matrix.size(); start += step.inputs) {
    double square = 0;
    for (const double entry : std::span(step.matrix).subspan(start, step.inputs))
      square += entry * entry;
    if (square > kMostSquare) return true;
  }
  return !step.bias.empty();
}

}  // namespace

Transforms::Transforms(const Workspace& workspace, std::span<const Transform> chain) {
  for (const Transform& step : chain) {
    steps_.push_back({step.inputs, step.outputs, workspace.upload<float>(step.matrix),
                      workspace.upload<float>(step.bias)});
    may_lengthen_ = may_lengthen_ || lengthens(step);
  }
}

Transforms::Scratch Transforms::take_scratch(Arena& arena, size_t most) const {
  Scratch scratch;
  for (const Step& step : steps_) scratch.outputs.push_back(arena.take<float>(most * step.outputs));
  if (!steps_.empty()) scratch.blas = arena.take<std::byte>(Blas::kScratchBytes);
  return scratch;
}

float* Transforms::apply(const Workspace& workspace, const Scratch& scratch, float* rows,
                         int count) const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    float* const output = scratch.outputs[i];
    const Product product{rows,       step.matrix.data<float>(), output, count, step.outputs,
                          step.inputs};
    if (step.matrix.bytes() == 0) {
      launch(normalise_rows, warp_each(count), workspace, rows, output, count, step.outputs);
    } else if (count <= kMostRowsWithoutBlas ||
               !workspace.gpu().blas().try_multiply(product, scratch.blas, workspace.stream())) {
      launch(multiply_rows, warp_each(int64_t{ceil_div(count, kRowsOfWarp)} * step.outputs),
             workspace, rows, count, product.right, step.inputs, step.outputs, output);
    }
    if (step.bias.bytes() != 0) {
      launch(add_bias, thread_each(int64_t{count} * step.outputs), workspace, output,
             step.bias.data<const float>(), count, step.outputs);
    }
    rows = output;
  }
  return rows;
}

size_t Transforms::bytes() const {
  size_t total = 0;
  for (const Step& step : steps_) total += step.matrix.bytes() + step.bias.bytes();
  return total;
}

}  // namespace gpuann::cuda
