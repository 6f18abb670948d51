#include "cuda/model/codebook.hpp"

#include <algorithm>

#include "cuda/device/ptx.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMostHeld = 32;  // components of its sub-vector that a thread holds at a time

__global__ void write_columns(const CodebookView codebook, float* columns) {
  const int64_t at = thread_item();
  const int width = codebook.shape.width();
  const int code = at % codebook.padded_count();
  const int column = at / codebook.padded_count();
  if (column >= codebook.shape.subquantizers * width) return;
  columns[at] =
      code < codebook.count ? codebook.word(column / width, code)[column % width] : INFINITY;
}

// Sub-vector m of a residual.
struct SubVector {
  const float* vector;
  const float* origin = nullptr;
  int width;

  __device__ SubVector(const CodeShape& shape, const Residuals& residuals, int64_t row, int m) {
    const int start = shape.start(m);
    width = shape.start(m + 1) - start;
    vector = residuals.vectors + row * shape.dimension + start;
    if (residuals.origins == nullptr) return;
    origin = residuals.origins + size_t{only_list(residuals.lists, row)} * shape.dimension + start;
  }

  __device__ float operator[](int i) const {
    return vector[i] - (origin != nullptr ? origin[i] : 0);
  }
};

// A thread for each sub-vector. The blocks of one run of rows are neighbours, so they share the
// rows' cache lines.
__global__ void __launch_bounds__(kThreads)
    nearest_codewords(const CodebookView codebook, const Residuals residuals, uint8_t* sub_codes) {
  constexpr int kGroup = CodebookView::kGroup;
  const CodeShape& shape = codebook.shape;
  const int m = blockIdx.x % shape.subquantizers;
  const int64_t row = int64_t{blockIdx.x / shape.subquantizers} * kThreads + threadIdx.x;
  if (row >= residuals.count) return;
  const SubVector sub(shape, residuals, row, m);
  const int width = sub.width;
  float* const held = dynamic_shared<float>() + threadIdx.x;  // [component][thread]
  const float* const columns = codebook.column(m, 0);
  const int stride = codebook.padded_count();

  float least = INFINITY;
  int nearest = 0;
  for (int group = 0; group < stride; group += kGroup) {
    float distances[kGroup] = {};
    for (int first = 0; first < width; first += kMostHeld) {
      const int count = min(kMostHeld, width - first);
      if (group == 0 || width > kMostHeld) {
        for (int i = 0; i < count; ++i) held[i * kThreads] = sub[first + i];
      }
      for (int i = 0; i < count; ++i) {
        const float x = held[i * kThreads];
        const auto* column =
            reinterpret_cast<const float4*>(columns + (first + i) * stride + group);
#pragma unroll
        for (int j = 0; j < kGroup / 4; ++j) {
          const float4 four = __ldg(column + j);
          const float words[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            distances[4 * j + e] = fmaf(x - words[e], x - words[e], distances[4 * j + e]);
          }
        }
      }
    }
#pragma unroll
    for (int j = 0; j < kGroup; ++j) {
      if (distances[j] < least) least = distances[j], nearest = group + j;
    }
  }
  sub_codes[m * residuals.count + row] = nearest;
}

// The same with a warp for each sub-vector, so that a few rows do not wait for one thread each.
__global__ void nearest_codewords_of_few(const CodebookView codebook, const Residuals residuals,
                                         uint8_t* sub_codes) {
  const CodeShape& shape = codebook.shape;
  const int m = warp_item() % shape.subquantizers;
  const int64_t row = warp_item() / shape.subquantizers;
  if (row >= residuals.count) return;
  const SubVector sub(shape, residuals, row, m);
  constexpr int kEach = 256 / 32;
  float distances[kEach] = {};
  for (int i = 0; i < sub.width; ++i) {
    const float x = sub[i];
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      const float word = 32 * j + lane_id() < codebook.count
                             ? codebook.column(m, i)[32 * j + lane_id()]
                             : INFINITY;
      distances[j] = fmaf(x - word, x - word, distances[j]);
    }
  }
  // Distances are not negative, so their bits are in their order.
  unsigned long long best = uint64_t{__float_as_uint(INFINITY)} << 32;
#pragma unroll
  for (int j = 0; j < kEach; ++j) {
    best = min(best, static_cast<unsigned long long>(__float_as_uint(distances[j])) << 32 |
                         (32 * j + lane_id()));
  }
  best = warp_min(best);
  if (lane_id() == 0) sub_codes[m * residuals.count + row] = static_cast<uint8_t>(best);
}

}  // namespace

Codebook::Codebook(const Workspace& workspace, const CodeShape& shape, int count)
    : view_{shape, count} {
  const size_t column_bytes = sizeof(float) * shape.subquantizers * shape.width();
  words_ = Allocation(workspace.gpu().heap(), column_bytes * count);
  columns_ = Allocation(workspace.gpu().heap(), column_bytes * view_.padded_count());
  view_.words = words_.data<float>();
  view_.columns = columns_.data<float>();
}

void Codebook::assign(const Workspace& workspace, std::span<const float> words) {
  workspace.copy(words_.data(), words.data(), words.size_bytes());
  launch(write_columns, thread_each(columns_.bytes() / sizeof(float)), workspace, view_,
         columns_.data<float>());
}

void find_codewords(const Workspace& workspace, const CodebookView& codebook,
                    const Residuals& residuals, uint8_t* sub_codes) {
  if (residuals.count < kThreads / 4) {
    return launch(nearest_codewords_of_few,
                  warp_each(residuals.count * codebook.shape.subquantizers), workspace, codebook,
                  residuals, sub_codes);
  }
  const int64_t blocks = ceil_div(residuals.count, kThreads) * codebook.shape.subquantizers;
  const size_t held_bytes = sizeof(float) * kThreads * std::min(codebook.shape.width(), kMostHeld);
  launch(nearest_codewords, {static_cast<unsigned>(blocks), kThreads, held_bytes}, workspace,
         codebook, residuals, sub_codes);
}

}  // namespace gpuann::cuda
