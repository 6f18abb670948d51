#include "cuda/model/preprocess.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

#include "cuda/device/warp.cuh"
#include "cuda/gemm/product.hpp"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

// A row's length in two factors. Dividing by the largest component first keeps the squares of a
// tiny row from vanishing.
struct Length {
  // By one warp.
  __device__ Length(const float* row, int dimension) {
    for (int i = lane_id(); i < dimension; i += 32) largest = fmaxf(largest, fabsf(row[i]));
    largest = warp_max(largest);
    if (largest == 0) largest = 1;
    float square = 0;
    for (int i = lane_id(); i < dimension; i += 32) {
      const float part = row[i] / largest;
      square = fmaf(part, part, square);
    }
    rest = sqrtf(warp_sum(square));
  }

  float largest = 0;
  float rest;
};

// By one warp: scales a row to unit length. Zero stays zero.
__device__ inline void normalise_row(const float* from, float* to, int dimension) {
  const Length length(from, dimension);
  for (int i = lane_id(); i < dimension; i += 32)
    to[i] = from[i] / length.largest / fmaxf(length.rest, 1);
}

// ---- Converting and checking

template <class T, int IN_FLIGHT>
__global__ void convert_rows(const std::byte* input, int64_t count, int dimension, bool normalise,
                             float* output, float* lengths, uint8_t* faults, uint32_t* any_fault) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const T* __restrict__ from = reinterpret_cast<const T*>(input) + row * dimension;
  float* __restrict__ to = output + row * dimension;

  // Many reads are started together: from pinned memory, each waits for the bus. The last run of
  // them stays in registers, where it can be normalised.
  float values[IN_FLIGHT];
  int start = 0;
  const auto for_run = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; ++j) {
      if (j % 4 == 0 && start + 32 * j >= dimension) break;
      if (const int i = start + 32 * j + lane_id(); i < dimension) visit(j, i);
    }
  };
  float square = 0;
  float largest = 0;
  bool finite = true;
  for (;; start += 32 * IN_FLIGHT) {
    T loaded[IN_FLIGHT];
    for_run([&](int j, int i) { loaded[j] = from[i]; });
    for_run([&](int j, int) {
      const float value = values[j] = static_cast<float>(loaded[j]);
      square = fmaf(value, value, square);
      largest = fmaxf(largest, fabsf(value));
      finite = finite && isfinite(value);
    });
    if (start + 32 * IN_FLIGHT >= dimension) break;
    for_run([&](int j, int i) { to[i] = values[j]; });
  }
  square = warp_sum(square);

  RowFault fault = RowFault::none;
  if (__all_sync(kAllLanes, largest == 0) && normalise) fault = RowFault::zero;
  if (!isfinite(square)) fault = RowFault::overflows;
  if (!__all_sync(kAllLanes, finite)) fault = RowFault::not_finite;
  if (lane_id() == 0) faults[row] = static_cast<uint8_t>(fault);
  if (lengths != nullptr && lane_id() == 0)
    lengths[row] = fault == RowFault::none ? sqrtf(square) : 0;
  if (fault != RowFault::none) {
    for (int i = lane_id(); i < dimension; i += 32) to[i] = 0;
    if (lane_id() == 0) *any_fault = 1;
    return;
  }
  const bool is_tiny = square < 0x1p-80F;  // so that squares which count may have vanished
  const float length = normalise && !is_tiny ? sqrtf(square) : 1;
  for_run([&](int j, int i) { to[i] = length != 1 ? values[j] / length : values[j]; });
#pragma unroll 8
  for (int i = lane_id(); i < start && length != 1; i += 32) to[i] /= length;
  if (!is_tiny) return;
  if (lengths != nullptr) {
    const Length tiny(to, dimension);
    if (lane_id() == 0) lengths[row] = tiny.largest * tiny.rest;
  }
  if (normalise) normalise_row(to, to, dimension);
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

template <int IN_FLIGHT>
auto converter_of(ElementType type) {
  switch (type) {
    case ElementType::f16:
      return convert_rows<__half, IN_FLIGHT>;
    case ElementType::bf16:
      return convert_rows<__nv_bfloat16, IN_FLIGHT>;
    case ElementType::u8:
      return convert_rows<uint8_t, IN_FLIGHT>;
    case ElementType::i8:
      return convert_rows<int8_t, IN_FLIGHT>;
    default:
      return convert_rows<float, IN_FLIGHT>;
  }
}

// ---- Transforming

__global__ void normalise_rows(const float* from, float* to, int count, int dimension) {
  const int64_t row = warp_item();
  if (row < count) normalise_row(from + row * dimension, to + row * dimension, dimension);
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
  // Short rows leave the registers to more warps.
  const auto kernel =
      rows.dimension <= 4 * 32 ? converter_of<4>(rows.type) : converter_of<32>(rows.type);
  launch(kernel, warp_each(rows.count), workspace, input, rows.count, rows.dimension, normalise,
         floats_, lengths_, faults_, any_fault_);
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
    } else {
      multiply(workspace, product, scratch.blas);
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
