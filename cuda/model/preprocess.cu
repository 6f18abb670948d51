#include "cuda/model/preprocess.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

// By one warp: scales a row to unit length. Dividing by the largest component first keeps the
// squares of a tiny row from vanishing. Zero stays zero.
__device__ inline void normalise_row(const float* from, float* to, int dimension) {
  float largest = 0;
  for (int i = lane_id(); i < dimension; i += 32) largest = fmaxf(largest, fabsf(from[i]));
  largest = warp_max(largest);
  if (largest == 0) largest = 1;
  float square = 0;
  for (int i = lane_id(); i < dimension; i += 32) {
    const float part = from[i] / largest;
    square = fmaf(part, part, square);
  }
  const float length = fmaxf(sqrtf(warp_sum(square)), 1);
  for (int i = lane_id(); i < dimension; i += 32) to[i] = from[i] / largest / length;
}

// ---- Converting and checking

template <class T>
__global__ void convert_rows(const std::byte* input, int64_t count, int dimension, bool normalise,
                             float* output, float* lengths, uint8_t* faults, uint32_t* any_fault) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const T* __restrict__ from = reinterpret_cast<const T*>(input) + row * dimension;
  float* __restrict__ to = output + row * dimension;

  // Reads are gathered by eights: from pinned memory, each waits for the bus.
  constexpr int kInFlight = 8;
  float square = 0;
  double fine_square = 0;  // which does not vanish for a tiny row
  bool finite = true;
  bool zero = true;
  for (int start = lane_id(); start < dimension; start += 32 * kInFlight) {
    T values[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (start + 32 * j < dimension) values[j] = from[start + 32 * j];
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (start + 32 * j >= dimension) break;
      const float value = to[start + 32 * j] = static_cast<float>(values[j]);
      square = fmaf(value, value, square);
      if (lengths != nullptr) fine_square += double{value} * value;
      finite = finite && isfinite(value);
      zero = zero && value == 0;
    }
  }

  RowFault fault = RowFault::none;
  if (__all_sync(kAllLanes, zero) && normalise) fault = RowFault::zero;
  if (!isfinite(warp_sum(square))) fault = RowFault::overflows;
  if (!__all_sync(kAllLanes, finite)) fault = RowFault::not_finite;
  if (lane_id() == 0) faults[row] = static_cast<uint8_t>(fault);
  if (lengths != nullptr) {
    fine_square = warp_sum(fine_square);
    if (lane_id() == 0) lengths[row] = fault == RowFault::none ? sqrt(fine_square) : 0;
  }
  if (fault != RowFault::none) {
    for (int i = lane_id(); i < dimension; i += 32) to[i] = 0;
    if (lane_id() == 0) *any_fault = 1;
  } else if (normalise) {
    normalise_row(to, to, dimension);
  }
}

__global__ void find_overflows(float* rows, int count, int dimension, uint8_t* faults,
                               uint32_t* any_fault) {
  if (warp_item() >= count) return;
  float* const row = rows + warp_item() * dimension;
  float square = 0;
  for (int i = lane_id(); i < dimension; i += 32) square = fmaf(row[i], row[i], square);
  if (isfinite(warp_sum(square))) return;
  for (int i = lane_id(); i < dimension; i += 32) row[i] = 0;
  if (lane_id() != 0 || faults[warp_item()] != static_cast<uint8_t>(RowFault::none)) return;
  faults[warp_item()] = static_cast<uint8_t>(RowFault::overflows);
  *any_fault = 1;
}

auto converter_of(ElementType type) {
  switch (type) {
    case ElementType::f16:
      return convert_rows<__half>;
    case ElementType::bf16:
      return convert_rows<__nv_bfloat16>;
    case ElementType::u8:
      return convert_rows<uint8_t>;
    case ElementType::i8:
      return convert_rows<int8_t>;
    default:
      return convert_rows<float>;
  }
}

// ---- Transforming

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

RowConverter::RowConverter(Arena& arena, const Rows& like, Location location, size_t most,
                           bool measures)
    : input_(arena, location, most * like.row_bytes()),
      floats_(arena.take<float>(most * like.dimension)),
      faults_(arena.take<uint8_t>(most)),
      lengths_(measures ? arena.take<float>(most) : nullptr),
      any_fault_(arena.take<uint32_t>(1, Space::pinned)) {}

float* RowConverter::convert(const Workspace& workspace, const Rows& rows, bool normalise) const {
  *any_fault_ = 0;
  const std::byte* input =
      input_.fetch(workspace, static_cast<const std::byte*>(rows.data), rows.bytes());
  launch(converter_of(rows.type), warp_each(rows.count), workspace, input, rows.count,
         rows.dimension, normalise, floats_, lengths_, faults_, any_fault_);
  return floats_;
}

void RowConverter::check_again(const Workspace& workspace, float* rows, int count,
                               int dimension) const {
  launch(find_overflows, warp_each(count), workspace, rows, count, dimension, faults_, any_fault_);
}

void RowConverter::require_good(Workspace& workspace, const Rows& rows) const {
  workspace.finish();
  if (*any_fault_ == 0) return;
  std::vector<RowFault> faults(rows.count);
  workspace.copy(faults.data(), faults_, faults.size());
  workspace.finish();
  const auto bad = std::ranges::find_if(faults, [](RowFault f) { return f != RowFault::none; });
  refuse_row(rows.first + (bad - faults.begin()), *bad);
}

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
