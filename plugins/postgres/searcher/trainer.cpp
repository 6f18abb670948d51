#include "plugins/postgres/searcher/trainer.hpp"

#include <algorithm>

#include "plugins/common/drift.h"
#include "plugins/common/training.hpp"

namespace searcher {
namespace {

constexpr uint64_t kBudgetPerSampleByte = 4;

int64_t sample_rows(const TrainingRequest& request, uint64_t host_budget_bytes) {
  const uint64_t most_bytes =
      std::min(gpuann::plugin::kMostSampleBytes, host_budget_bytes / kBudgetPerSampleByte);
  const auto affordable = static_cast<int64_t>(most_bytes / vector_bytes(&request.shape));
  return gpuann::plugin::sample_rows(request.rows, request.options.lists, affordable);
}

}  // namespace

bool Trainer::is_outgrown(const TrainingRequest& request, int32_t trained, int64_t rows) const {
  gpuann_index_options options = request.options;
  options.expected_rows = std::max<int64_t>(request.model_rows_left, 1);
  int32_t outgrown = 0;
  library_.call(&gpuann_api::is_training_due, request.shape.dimension, &options, trained, rows,
                &outgrown);
  return outgrown != 0;
}

// A model is outgrown once few of its rows are left, beside the rows of today or those of its time.
TrainingPlan Trainer::plan(const TrainingRequest& request) {
  if (is_outgrown(request, request.trained, std::max(request.rows, request.model_rows))) {
    return plan_new_model(request);
  }
  if (request.is_judging_due == 0) return {STEP_KEEP, 0};
  return begin_sample(request, STEP_JUDGE, PLUGIN_DRIFT_SAMPLE_ROWS);
}

TrainingPlan Trainer::plan_new_model(const TrainingRequest& request) {
  if (!is_outgrown(request, 0, request.rows)) {
    return {request.trained != 0 ? STEP_DISCARD : STEP_KEEP, 0};
  }
  return begin_sample(request, STEP_TRAIN, sample_rows(request, library_.host_budget_bytes()));
}

TrainingPlan Trainer::begin_sample(const TrainingRequest& request, TrainingStep step,
                                   int64_t rows) {
  forget();
  sample_.reserve(rows * vector_bytes(&request.shape));
  return {step, rows};
}

// Rows that came since the plan can make the sample longer than its room, and are left out.
void Trainer::add_sample(Bytes vectors) {
  const Bytes taken = vectors.first(std::min(vectors.size(), sample_.capacity() - sample_.size()));
  sample_.insert(sample_.end(), taken.begin(), taken.end());
}

TrainingPlan Trainer::judge(const TrainingRequest& request, Bytes model) {
  const Index index = library_.load_model(model, request.shape, request.options.vector_storage);
  library_.call(&gpuann_api::index_add, index.get(), sample_.data(), request.shape.type,
                sample_.size() / vector_bytes(&request.shape), nullptr, &call_);
  const gpuann_index_info info = library_.index_info(index);
  forget();
  return plugin_has_drifted(&info) ? plan_new_model(request) : TrainingPlan{STEP_KEEP, 0};
}

Trainer::Result Trainer::train(const TrainingRequest& request) {
  const size_t bytes_each = vector_bytes(&request.shape);
  gpuann_index_options options = request.options;
  options.expected_rows = request.rows;
  const Index index = library_.create_index(request.shape.dimension, options);
  library_.call(&gpuann_api::index_train, index.get(), sample_.data(), request.shape.type,
                sample_.size() / bytes_each, &call_);
  options = library_.index_options(index);

  forget();
  return {{options.lists, options.probes}, gpuann::plugin::save_model(library_, index.get())};
}

void Trainer::forget() { sample_ = std::vector<std::byte>(); }

}  // namespace searcher
