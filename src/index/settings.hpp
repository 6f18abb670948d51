// From the caller's options to an index's settings, and from those to what a back end needs.
#pragma once

#include <cstdint>

#include "gpuann.h"
#include "src/backend/backend.hpp"
#include "src/table/table.hpp"

namespace gpuann {

// The caller's options, with their defaults resolved. Those that training chooses are 0 until then.
using Settings = gpuann_index_options;

constexpr int32_t kMinBits = 4;
constexpr int32_t kMaxBits = 8;

// `dimension` is that of the vectors that are encoded.
Settings resolve_settings(int32_t dimension, const gpuann_index_options& options);

// As gpuann_index_copy() describes.
Settings with_overrides(const Settings& settings, const gpuann_index_options& overrides);

// Resolves what was left to training.
Settings settings_for_training(const Settings& settings, int64_t training_rows);

// What to pass to settings_for_training(), as gpuann_index_retrain() describes.
Settings settings_for_retraining(int32_t dimension, const Settings& settings, bool trained,
                                 const gpuann_index_options& overrides);

// As gpuann_index_set_search_defaults() describes.
Settings with_search_defaults(const Settings& settings, int32_t probes, int32_t rerank);

inline bool is_flat(const Settings& settings) { return settings.kind == GPUANN_KIND_FLAT; }
inline Metric metric_of(const Settings& settings) { return static_cast<Metric>(settings.metric); }
int64_t min_training_rows(const Settings& settings);
bool stores_vectors(const Settings& settings);
Layout layout_of(const Settings& settings);

// Refuses a depth of re-ranking that the index has no vectors for.
void check_rerank(const Settings& settings, int32_t rerank);

// It lacks the quantizer, which comes from training.
Model untrained_model(int32_t dimension, const Settings& settings);

}  // namespace gpuann
