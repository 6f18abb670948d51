#include "cpu/ivf/byte_centroids.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/gemm/error_bound.hpp"
#include "cpu/topk/select.hpp"

namespace gpuann::cpu {
namespace {

constexpr int32_t kBytesInGroup = 32;
constexpr int64_t kMostCentroidsOfTask = 4096;
constexpr int64_t kFetchAhead = 4096;  // bytes

int64_t centroid_bytes(int32_t dimension) {
  return round_up(dimension, kBytesInGroup) + 2 * sizeof(float);
}

// Rounds vectors to bytes, and measures what that loses.
class ByteRounder {
 public:
  ByteRounder(const Kernels& kernels, int32_t width)
      : kernels_(kernels), error_(width), zeros_(width), vector_(width), rounded_(width) {}

  struct Rounding {
    RoundedQuery bytes;
    float squared_length;
    float length;  // these two at least
    float error;
  };

  // Of vector - from, where the second may be null.
  Rounding round(std::span<const float> vector, const float* from, int32_t most_level,
                 int8_t* levels) {
    const auto width = static_cast<int32_t>(vector_.size());
    const float square = kernels_.centre(vector.data(), from != nullptr ? from : zeros_.data(),
                                         static_cast<int32_t>(vector.size()), vector_.data());
    const RoundedQuery bytes =
        kernels_.scalar->round_query(vector_.data(), zeros_.data(), width, most_level, levels);
    kernels_.scale_bytes(reinterpret_cast<const uint8_t*>(levels), bytes.step, width,
                         rounded_.data());
    const float lost = kernels_.squared_distance(vector_.data(), rounded_.data(), width);
    return {bytes, square, kSlack * error_.radius(square), kSlack * error_.radius(lost)};
  }

  const ErrorBound& error() const { return error_; }

 private:
  static constexpr float kSlack = 1.002F;  // covers a sum in float, up to kMaxDimension

  const Kernels& kernels_;
  ErrorBound error_;
  std::vector<float> zeros_;
  std::vector<float> vector_;
  Uncleared<float> rounded_;
};

}  // namespace

// A task is some of the centroids, for one query.
class ByteCentroids::Worker {
 public:
  Worker(const ByteCentroids& centroids, const RowFilter& filter, std::span<TopK> tops,
         int64_t task_rows)
      : centroids_(centroids),
        source_(centroids.source_),
        filter_(filter),
        tops_(tops),
        task_rows_(task_rows),
        rescorer_(source_),
        rounder_(source_.kernels(), centroids.width_),
        levels_(centroids.width_),
        arranged_(round_up(centroids.width_, kMostArranged)),
        scores_(task_rows) {}

  void run(int64_t task) {
    filter_.checkpoint();
    TopK& top = tops_[task % tops_.size()];
    const int64_t first = task / std::ssize(tops_) * task_rows_;
    const int64_t count = round_up(std::min(task_rows_, source_.size(0) - first), kMaskRows);
    const float margin = estimate(top.query(), {first, count});
    const auto place = [&](int64_t row) { return Place{0, static_cast<uint32_t>(first + row)}; };
    for (int64_t row = 0; row < count; row += kMaskRows) {
      for (uint32_t others = ~source_.eligible(place(row), filter_); others != 0;
           others &= others - 1)
        scores_[row + std::countr_zero(others)] = kInfinity;
    }
    const float limit =
        bound_of_least(source_.kernels(), std::span(scores_).first(count), top.k(), minima_) +
        2 * margin;
    for (int64_t row = 0; row < count; row += kMaskRows) {
      const uint32_t mask = source_.kernels().mask_values(&scores_[row], 1, limit) &
                            source_.eligible(place(row), filter_);
      if (mask != 0) top.offer({place(row), mask, &scores_[row], 1, 0, margin}, rescorer_);
    }
  }

 private:
  // Fills the scores, and gives their margin. A field of 8 bits is its level plus 128.
  float estimate(const float* query, Piece rows) {
    const ScalarKernels& kernels = *source_.kernels().scalar;
    const bool by_product = source_.inner_product();
    const float* centre = centroids_.centre_.data();
    const int32_t groups = centroids_.width_ / kBytesInGroup;
    const auto rounded =
        rounder_.round({query, query + source_.dimension()}, by_product ? nullptr : centre,
                       kernels.most_level_beside_8_bits, levels_.data());
    kernels.arrange_query(levels_.data(), groups, 8, arranged_.data());
    const float base = rescorer_.base(query, centre).score;
    const float weight = by_product ? 1 : 2;
    const uint8_t* codes = &centroids_.codes_[rows.start * centroid_bytes(source_.dimension())];
    kernels.score_codes(
        {codes, static_cast<int32_t>(rows.count), groups, 8, codes + kFetchAhead},
        {arranged_.data(), 256 * rounded.bytes.sum, -weight / 2 * rounded.bytes.step, base,
         weight - 1, -kInfinity, scores_.data()});
    return weight *
               (rounded.error * centroids_.most_length_ + rounded.length * centroids_.most_error_) +
           rounder_.error().margin(base, rounded.length + rounded.error, centroids_.most_length_,
                                   by_product);
  }

  const ByteCentroids& centroids_;
  const RowSource& source_;
  const RowFilter& filter_;
  std::span<TopK> tops_;
  int64_t task_rows_;
  Rescorer rescorer_;
  ByteRounder rounder_;
  Uncleared<int8_t> levels_;
  Uncleared<int8_t> arranged_;
  Uncleared<float> scores_;
  Uncleared<float> minima_;
};

ByteCentroids::ByteCentroids(const RowSource& source)
    : source_(source),
      width_(round_up(source.dimension(), kBytesInGroup)),
      centre_(source.dimension()),
      codes_(bytes(source.size(0), source.dimension())) {
  const auto row = [&](uint32_t slot) { return source.read({0, slot}, 1, nullptr).values; };
  find_origin(source.size(0), row, centre_);
  ByteRounder rounder(source.kernels(), width_);
  for (uint32_t slot = 0; slot < source.size(0); ++slot) {
    uint8_t* code = &codes_[slot * centroid_bytes(source.dimension())];
    const auto rounded = rounder.round({row(slot), centre_.size()}, centre_.data(), INT8_MAX,
                                       reinterpret_cast<int8_t*>(code));
    const std::array numbers = {rounded.bytes.step, rounded.squared_length};
    std::memcpy(code + width_, numbers.data(), sizeof numbers);
    most_length_ = std::max(most_length_, rounded.length + rounded.error);
    most_error_ = std::max(most_error_, rounded.error);
  }
}

std::vector<TopK> ByteCentroids::scan(const Resources& resources, const RowFilter& filter,
                                      Points queries, int64_t k) const {
  const int64_t rows = source_.size(0);
  const int64_t workers = std::clamp<int64_t>(
      std::llround(cycles(queries.count) / kCyclesWorthSharing), 1, resources.threads.threads());
  const int64_t task_rows = std::min(
      round_up(ceil_div(rows, ceil_div(workers, queries.count)), kMaskRows), kMostCentroidsOfTask);
  std::vector<TopK> tops = open_top_ks(queries, k);
  resources.share(ceil_div(rows, task_rows) * queries.count, workers,
                  [&] { return Worker(*this, filter, tops, task_rows); });
  return tops;
}

double ByteCentroids::cycles(double queries) const {
  return queries * source_.size(0) * (width_ / 16.0 + 8);
}

uint64_t ByteCentroids::bytes(int64_t lists, int32_t dimension) {
  return round_up(lists, kMaskRows) * centroid_bytes(dimension) + kFetchAhead;
}

}  // namespace gpuann::cpu
