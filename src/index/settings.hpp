// From the caller's options to an index's settings, and from those to what a back end needs.
#pragma once

#include <cstdint>

#include "gpuann.h"
#include "src/backend/backend.hpp"
#include "src/codec/codec_kind.hpp"
#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// `dimension` is that of the vectors that are encoded.
Settings resolve_settings(int32_t dimension, const gpuann_index_options& options);

// As gpuann_index_create() describes.
Settings new_settings(int32_t dimension, const gpuann_index_options& options);

// As gpuann_index_copy() describes.
Settings with_overrides(const Settings& settings, const gpuann_index_options& overrides);

// Leaves to the next training what the last one chose.
Settings without_choices(const Settings& settings);

// Resolves what was left to training, but for the shape of a scalar code.
Settings settings_for_training(const Settings& settings, int64_t training_rows, bool on_gpu);

// What to pass to settings_for_training(), as gpuann_index_retrain() describes.
Settings settings_for_retraining(int32_t dimension, const Settings& settings, bool trained,
                                 const gpuann_index_options& overrides);

// As gpuann_index_set_search_defaults() describes.
Settings with_search_defaults(const Settings& settings, const gpuann_search_options& options);

inline bool is_flat(const Settings& settings) { return settings.kind == GPUANN_KIND_FLAT; }
inline bool spills(const Settings& settings) {
  return settings.second_list == GPUANN_ON && settings.lists >= 2;
}
inline Metric metric_of(const Settings& settings) { return static_cast<Metric>(settings.metric); }

// The index must not be flat.
const CodecKind& codec_kind_of(const Settings& settings);

bool stores_vectors(const Settings& settings);
Layout layout_of(const Settings& settings);

// Refuses a depth of re-ranking that the index has no vectors for.
void check_rerank(const Settings& settings, int32_t rerank);

// It lacks the lists and the codec, which come from training.
Model untrained_model(int32_t dimension, const Settings& settings);

void check_search_options(const Settings& settings, const gpuann_search_options& options);

// 0 if the search has fixed probes.
inline double recall_aimed_at(const Settings& settings, const gpuann_search_options& options) {
  return options.probes != 0 || options.recall != 0 ? options.recall : settings.recall;
}

// As Search::rerank, for a search whose options have `asked` as theirs.
int64_t rerank_depth(const Settings& settings, const Model& model, int32_t asked, int64_t k);

}  // namespace gpuann
