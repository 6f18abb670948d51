#include "cuda/model/row_converter.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <vector>

#include "cuda/model/normalise.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

template <class T>
__global__ void convert_rows(const std::byte* input, int64_t count, int dimension, bool normalise,
                             float* output, uint8_t* faults, uint32_t* any_fault) {
  const int64_t row = warp_item();
  if (row >= count) return;
  const T* __restrict__ from = reinterpret_cast<const T*>(input) + row * dimension;
  float* __restrict__ to = output + row * dimension;

  // Reads are gathered by eights: from pinned memory, each waits for the bus.
  constexpr int kInFlight = 8;
  float square = 0;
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
      finite = finite && isfinite(value);
      zero = zero && value == 0;
    }
  }

  RowFault fault = RowFault::none;
  if (__all_sync(kAllLanes, zero) && normalise) fault = RowFault::zero;
  if (!isfinite(warp_sum(square))) fault = RowFault::overflows;
  if (!__all_sync(kAllLanes, finite)) fault = RowFault::not_finite;
  if (lane_id() == 0) faults[row] = static_cast<uint8_t>(fault);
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

}  // namespace

RowConverter::RowConverter(Arena& arena, const Rows& like, Location location, size_t most)
    : input_(arena, location, most * like.row_bytes()),
      floats_(arena.take<float>(most * like.dimension)),
      faults_(arena.take<uint8_t>(most)),
      any_fault_(arena.take<uint32_t>(1, Space::pinned)) {}

float* RowConverter::convert(const Workspace& workspace, const Rows& rows, bool normalise) const {
  *any_fault_ = 0;
  const std::byte* input =
      input_.fetch(workspace, static_cast<const std::byte*>(rows.data), rows.bytes());
  launch(converter_of(rows.type), warp_each(rows.count), workspace, input, rows.count,
         rows.dimension, normalise, floats_, faults_, any_fault_);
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

}  // namespace gpuann::cuda
