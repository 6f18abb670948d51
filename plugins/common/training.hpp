// What both plugins do around training: size the sample, check the recall, and save the model.
//
// A `Library` has call(&gpuann_api::function, arguments...), which adds the error and throws.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "gpuann.h"
#include "plugins/common/sized.hpp"

namespace gpuann::plugin {

constexpr uint64_t kMostSampleBytes = uint64_t{1} << 30;

// How many of a table's `rows` to train on, for `lists` lists or 0 for the default. It is at most
// `affordable_rows`, unless training could not do with so few.
inline int64_t sample_rows(int64_t rows, int32_t lists, int64_t affordable_rows) {
  constexpr int64_t kMostCodewords = 256;
  constexpr int64_t kRowsPerCentre = 128;  // more add little recall to searches that re-rank
  const int64_t centres = lists != 0 ? lists : std::llround(std::sqrt(rows));
  const int64_t wanted = kRowsPerCentre * std::max(kMostCodewords, centres);
  const int64_t least = std::max<int64_t>(kMostCodewords, lists);
  return std::min(rows, std::max(least, std::min(wanted, affordable_rows)));
}

// Rows from all over a sample, with which to try an index that holds them.
class TestQueries {
 public:
  TestQueries() = default;

  // `type` is a GPUANN_TYPE_*.
  TestQueries(std::span<const std::byte> sample, int32_t type, size_t row_bytes) : type_(type) {
    constexpr size_t kMostQueries = 128;
    const size_t rows = sample.size() / row_bytes;
    count_ = std::min(rows, kMostQueries);
    for (size_t i = 0; i < count_; ++i) {
      const auto row = sample.subspan(i * rows / count_ * row_bytes, row_bytes);
      bytes_.insert(bytes_.end(), row.begin(), row.end());
    }
  }

  const void* data() const { return bytes_.data(); }
  int32_t type() const { return type_; }
  size_t count() const { return count_; }

 private:
  std::vector<std::byte> bytes_;
  int32_t type_ = 0;
  size_t count_ = 0;
};

struct Calibration {
  int32_t probes;
  int32_t rerank_factor;  // candidates for each hit; 0 for the library's default
};

inline double recall_of(std::span<const int64_t> found, std::span<const int64_t> truth, size_t k) {
  size_t hits = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    hits += std::ranges::count(found.subspan(i - i % k, k), truth[i]);
  }
  return static_cast<double>(hits) / static_cast<double>(truth.size());
}

// Gives the index's own defaults if they find enough of the k nearest, and otherwise settings that
// do. The defaults suit most data, and checking them is much quicker than tuning.
template <class Library>
Calibration calibrate(const Library& library, const gpuann_index* index, const TestQueries& queries,
                      int32_t k, const gpuann_call_options* call) {
  // The aim is 0.95. A test query finds itself for free, and the test has a sampling error.
  constexpr double kLeastRecall = 0.97;
  // In every list, this is as good as an exact search, and needs no flat copy of the index.
  constexpr int32_t kThoroughRerank = 2048;

  const auto find = [&](int32_t probes, int32_t rerank) {
    auto options = sized<gpuann_search_options>();
    options.probes = probes;
    options.rerank = rerank;
    std::vector<int64_t> ids(queries.count() * k);
    std::vector<float> distances(ids.size());
    library.call(&gpuann_api::index_search, index, queries.data(), queries.type(), queries.count(),
                 k, &options, ids.data(), distances.data(), nullptr, call);
    return ids;
  };
  auto own = sized<gpuann_index_options>();
  library.call(&gpuann_api::index_get_info, index, nullptr, &own);
  const bool reranks = own.refine == GPUANN_ON;
  const std::vector<int64_t> truth = find(INT32_MAX, reranks ? kThoroughRerank : 0);
  if (recall_of(find(0, 0), truth, k) >= kLeastRecall) return {own.probes, 0};

  auto tuning = sized<gpuann_tuning>();
  library.call(&gpuann_api::index_tune, index, queries.data(), queries.type(), queries.count(),
               truth.data(), k, kLeastRecall, nullptr, &tuning, call);
  return {.probes = std::max(tuning.probes, own.probes),
          .rerank_factor = reranks ? std::max(1, (tuning.rerank + k - 1) / k) : 0};
}

// The index as GPUANN_FORMAT_MODEL.
template <class Library>
std::vector<std::byte> save_model(const Library& library, const gpuann_index* index) {
  uint64_t size = 0;
  const auto save = [&](void* buffer) {
    library.call(&gpuann_api::index_save_memory, index, GPUANN_FORMAT_MODEL, buffer, size, &size,
                 nullptr);
  };
  save(nullptr);
  std::vector<std::byte> model(size);
  save(model.data());
  return model;
}

}  // namespace gpuann::plugin
