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

// A thread for each sub-vector. The blocks of one run of rows are neighbours, so they share the
// rows' cache lines.
__global__ void __launch_bounds__(kThreads)
    nearest_codewords(const CodebookView codebook, const Residuals residuals, uint8_t* sub_codes) {
  constexpr int kGroup = CodebookView::kGroup;
  const CodeShape& shape = codebook.shape;
  const int m = blockIdx.x % shape.subquantizers;
  const int64_t row = int64_t{blockIdx.x / shape.subquantizers} * kThreads + threadIdx.x;
  if (row >= residuals.count) return;
  const int start = shape.start(m);
  const int width = shape.start(m + 1) - start;
  const float* const vector = residuals.vectors + row * shape.dimension + start;
  const float* const origin =
      residuals.origins != nullptr
          ? residuals.origins + size_t{residuals.lists[row]} * shape.dimension + start
          : nullptr;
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
        for (int i = 0; i < count; ++i) {
          held[i * kThreads] = vector[first + i] - (origin != nullptr ? origin[first + i] : 0);
        }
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
  const int64_t blocks = ceil_div(residuals.count, kThreads) * codebook.shape.subquantizers;
  const size_t held_bytes = sizeof(float) * kThreads * std::min(codebook.shape.width(), kMostHeld);
  launch(nearest_codewords, {static_cast<unsigned>(blocks), kThreads, held_bytes}, workspace,
         codebook, residuals, sub_codes);
}

}  // namespace gpuann::cuda
