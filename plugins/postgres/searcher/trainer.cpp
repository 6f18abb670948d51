#include "plugins/postgres/searcher/trainer.hpp"

#include <algorithm>

#include "plugins/common/sample.h"

namespace searcher {
namespace {

constexpr uint64_t kBudgetPerSampleByte = 4;

constexpr size_t kTestQueries = 128;
// The promise is 0.95. A test query finds itself for free, and the test has a sampling error.
constexpr double kLeastRecall = 0.97;
// In every list, this is as good as an exact search, and needs no flat copy of the index.
constexpr int32_t kThoroughRerank = 2048;

int64_t sample_rows(const TrainingRequest& request, uint64_t host_budget_bytes) {
  const uint64_t most_bytes =
      std::min<uint64_t>(PLUGIN_MOST_SAMPLE_BYTES, host_budget_bytes / kBudgetPerSampleByte);
  const auto affordable = static_cast<int64_t>(most_bytes / vector_bytes(&request.shape));
  return plugin_sample_rows(request.rows, request.options.lists, affordable);
}

double recall_of(std::span<const int64_t> found, std::span<const int64_t> truth, size_t k) {
  size_t hits = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    hits += std::ranges::count(found.subspan(i - i % k, k), truth[i]);
  }
  return static_cast<double>(hits) / static_cast<double>(truth.size());
}

}  // namespace

// A model is outgrown once few of its rows are left, beside the rows of today or those of its time.
TrainingPlan Trainer::plan(const TrainingRequest& request) {
  gpuann_index_options options = request.options;
  options.expected_rows = std::max<int64_t>(request.model_rows_left, 1);
  const auto is_outgrown = [&](int32_t trained, int64_t rows) {
    int32_t outgrown = 0;
    library_.call(&gpuann_api::is_training_due, request.shape.dimension, &options, trained, rows,
                  &outgrown);
    return outgrown != 0;
  };

  TrainingPlan plan{};
  if (!is_outgrown(request.trained, std::max(request.rows, request.model_rows))) return plan;
  if (is_outgrown(0, request.rows)) {
    plan.sample_rows = sample_rows(request, library_.host_budget_bytes());
  }
  plan.replaces_model = plan.sample_rows > 0 || request.trained != 0 ? 1 : 0;
  forget();
  sample_.reserve(plan.sample_rows * vector_bytes(&request.shape));
  return plan;
}

// Rows that came since the plan can make the sample longer than its room, and are left out.
void Trainer::add_sample(Bytes vectors) {
  const Bytes taken = vectors.first(std::min(vectors.size(), sample_.capacity() - sample_.size()));
  sample_.insert(sample_.end(), taken.begin(), taken.end());
}

void Trainer::keep_test_queries(size_t bytes_each) {
  const size_t rows = sample_.size() / bytes_each;
  const size_t count = std::min(rows, kTestQueries);
  test_queries_.clear();
  for (size_t i = 0; i < count; ++i) {
    const Bytes row = Bytes(sample_).subspan(i * rows / count * bytes_each, bytes_each);
    test_queries_.insert(test_queries_.end(), row.begin(), row.end());
  }
}

Trainer::Result Trainer::train(const TrainingRequest& request) {
  const size_t bytes_each = vector_bytes(&request.shape);
  gpuann_index_options options = request.options;
  options.expected_rows = request.rows;
  const Index index = library_.create_index(request.shape.dimension, options);
  library_.call(&gpuann_api::index_train, index.get(), sample_.data(), request.shape.type,
                sample_.size() / bytes_each, &call_);
  library_.call(&gpuann_api::index_get_info, index.get(), nullptr, &options);

  Result result{{options.lists, options.probes}, {}};
  uint64_t size = 0;
  const auto save = [&](std::span<std::byte> room) {
    library_.call(&gpuann_api::index_save_memory, index.get(), GPUANN_FORMAT_MODEL, room.data(),
                  room.size(), &size, &call_);
  };
  save({});
  result.model.resize(size);
  save(result.model);

  keep_test_queries(bytes_each);
  sample_ = std::vector<std::byte>();
  return result;
}

// The library's own defaults suit most data, and checking them is much quicker than tuning.
SearchDefaults Trainer::calibrate(const Index& index, const Shape& shape,
                                  const Breadth& usual) const {
  const int32_t k = usual.k;
  const auto find = [&](const Breadth& breadth) {
    return library_.search(index, shape, test_queries_, breadth, call_).ids;
  };
  const std::vector<int64_t> truth = find({k, INT32_MAX, kThoroughRerank});
  if (recall_of(find(usual), truth, k) >= kLeastRecall) return {usual.probes, 0};

  auto tuning = sized<gpuann_tuning>();
  library_.call(&gpuann_api::index_tune, index.get(), test_queries_.data(), shape.type,
                truth.size() / k, truth.data(), k, kLeastRecall, nullptr, &tuning, &call_);
  return {std::max(tuning.probes, usual.probes), std::max(1, (tuning.rerank + k - 1) / k)};
}

void Trainer::forget() {
  sample_ = std::vector<std::byte>();
  test_queries_ = std::vector<std::byte>();
}

}  // namespace searcher
