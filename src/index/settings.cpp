#include "src/index/settings.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "src/base/error.hpp"
#include "src/codec/pq/pq_kind.hpp"
#include "src/ivf/training.hpp"

namespace gpuann {
namespace {

enum class Life : uint8_t { fixed, changeable };

// One 32-bit option. Besides 0 it takes the values from `least` to `most`.
struct Field {
  const char* name;
  int32_t Settings::*member;
  Life life;
  int32_t least;
  int32_t most;
  int32_t standard;  // its default; 0 if that depends on something else
};

constexpr auto kFields = std::to_array<Field>({
    {"kind", &Settings::kind, Life::fixed, 1, GPUANN_KIND_FLAT, GPUANN_KIND_IVF_PQ},
    {"metric", &Settings::metric, Life::fixed, 1, GPUANN_METRIC_COSINE, GPUANN_METRIC_L2},
    {"lists", &Settings::lists, Life::fixed, 1, kMaxLists, 0},
    {"subquantizers", &Settings::subquantizers, Life::fixed, 1, kMaxDimension, 0},
    {"bits", &Settings::bits, Life::fixed, kMinPqBits, kMaxPqBits, 0},
    {"refine", &Settings::refine, Life::fixed, GPUANN_OFF, GPUANN_ON, GPUANN_OFF},
    {"vector_type", &Settings::vector_type, Life::fixed, 1, GPUANN_TYPE_F16, GPUANN_TYPE_F32},
    {"probes", &Settings::probes, Life::changeable, 1, INT32_MAX, 0},
    {"rerank", &Settings::rerank, Life::changeable, GPUANN_OFF, kMaxK, 0},
    {"scoring_type", &Settings::scoring_type, Life::changeable, 1, GPUANN_TYPE_F16,
     GPUANN_TYPE_F16},
    {"precomputed_terms", &Settings::precomputed_terms, Life::changeable, GPUANN_OFF, GPUANN_ON, 0},
    {"id_storage", &Settings::id_storage, Life::changeable, 1, GPUANN_IDS_HOST,
     GPUANN_IDS_DEVICE_64},
    {"vector_storage", &Settings::vector_storage, Life::changeable, 1, GPUANN_VECTORS_HOST,
     GPUANN_VECTORS_DEVICE},
    {"distribution", &Settings::distribution, Life::changeable, 1, GPUANN_DISTRIBUTION_SHARDS,
     GPUANN_DISTRIBUTION_REPLICAS},
    {"rotation", &Settings::rotation, Life::changeable, GPUANN_OFF, GPUANN_ON, 0},
});

// A flat index takes any value of these that is in range, and ignores it.
constexpr std::array kIvfFields = {&Settings::lists,   &Settings::subquantizers, &Settings::bits,
                                   &Settings::refine,  &Settings::probes,        &Settings::rerank,
                                   &Settings::rotation};

bool is_ignored(const Settings& settings, const Field& field) {
  return is_flat(settings) && std::ranges::count(kIvfFields, field.member) != 0;
}

void check_recall(double recall) {
  if (!(recall >= 0 && recall <= 1)) {
    refuse("recall is ", std::to_string(recall), ", but must be at most 1, or 0 for the default");
  }
}

void check_options(int32_t encoded_dimension, const gpuann_index_options& options) {
  check_option("subquantizers", options.subquantizers, 1, encoded_dimension);
  for (const Field& field : kFields) {
    check_option(field.name, options.*field.member, field.least, field.most);
  }
  check_not_negative("expected_rows", options.expected_rows);
  check_rerank(options, options.rerank);
  check_recall(options.recall);
}

void fill_defaults(int32_t dimension, Settings& settings) {
  for (const Field& field : kFields) {
    if (settings.*field.member == 0) settings.*field.member = field.standard;
  }
  if (is_flat(settings)) {
    for (const auto member : kIvfFields) settings.*member = 0;
    settings.refine = GPUANN_OFF;
    settings.recall = 0;
  } else {
    codec_kind_of(settings).fill_defaults(dimension, settings);
    if (settings.probes == 0 && settings.recall == 0) settings.recall = kDefaultRecall;
  }
  if (settings.recall != 0) settings.probes = default_probes(settings.lists);
  if (settings.precomputed_terms == 0) settings.precomputed_terms = GPUANN_ON;
}

void apply_overrides(const gpuann_index_options& overrides, Settings& settings) {
  for (const Field& field : kFields) {
    const int32_t wanted = overrides.*field.member;
    int32_t& value = settings.*field.member;
    if (wanted == 0 || wanted == value) continue;
    if (field.life == Life::fixed && !is_ignored(settings, field)) {
      refuse(field.name, " is ", wanted, ", but is fixed for the life of the index at ", value);
    }
    value = wanted;
  }
  if (overrides.expected_rows != 0) settings.expected_rows = overrides.expected_rows;
  if (overrides.probes != 0 || overrides.recall != 0) settings.recall = overrides.recall;
  if (overrides.seed != 0) settings.seed = overrides.seed;
}

// For settings that were resolved, and then changed. Their sub-quantizers are settled, and only
// those depend on the dimension.
Settings revised(const Settings& changed) { return resolve_settings(kMaxDimension, changed); }

}  // namespace

Settings resolve_settings(int32_t dimension, const gpuann_index_options& options) {
  check_options(dimension, options);
  Settings settings = options;
  fill_defaults(dimension, settings);
  return settings;
}

Settings with_overrides(const Settings& settings, const gpuann_index_options& overrides) {
  Settings changed = settings;
  apply_overrides(overrides, changed);
  return revised(changed);
}

Settings settings_for_training(const Settings& settings, int64_t training_rows) {
  Settings chosen = settings;
  if (chosen.expected_rows == 0) chosen.expected_rows = training_rows;
  if (chosen.lists == 0) chosen.lists = default_lists(chosen.expected_rows, training_rows);
  if (chosen.probes == 0) chosen.probes = default_probes(chosen.lists);
  return chosen;
}

Settings settings_for_retraining(int32_t dimension, const Settings& settings, bool trained,
                                 const gpuann_index_options& overrides) {
  Settings wanted = settings;
  wanted.expected_rows = 0;
  if (trained || overrides.lists != 0) wanted.lists = overrides.lists;
  if (trained) wanted.probes = 0;
  apply_overrides(overrides, wanted);
  return resolve_settings(dimension, wanted);
}

Settings with_search_defaults(const Settings& settings, const gpuann_search_options& options) {
  check_search_options(settings, options);
  Settings changed = settings;
  changed.probes = options.probes;
  changed.rerank = options.rerank;
  changed.recall = options.recall;
  return revised(changed);
}

Layout layout_of(const Settings& settings) {
  return {.store = {.half_scoring = settings.scoring_type == GPUANN_TYPE_F16,
                    .precomputed_terms = settings.precomputed_terms == GPUANN_ON,
                    .vectors_on_host = settings.vector_storage == GPUANN_VECTORS_HOST,
                    .ids = static_cast<IdStorage>(settings.id_storage)},
          .sharded = settings.distribution == GPUANN_DISTRIBUTION_SHARDS};
}

Model untrained_model(int32_t dimension, const Settings& settings) {
  Model model;
  model.dimension = dimension;
  model.metric = metric_of(settings);
  if (stores_vectors(settings)) {
    model.vector_type = settings.vector_type == GPUANN_TYPE_F16 ? VectorType::f16 : VectorType::f32;
  }
  return model;
}

// The one place that names the kinds of code.
const CodecKind& codec_kind_of(const Settings& /*settings*/) { return pq_kind(); }

bool stores_vectors(const Settings& settings) {
  return is_flat(settings) || settings.refine == GPUANN_ON;
}

void check_rerank(const Settings& settings, int32_t rerank) {
  if (rerank > 0 && !stores_vectors(settings)) {
    refuse("rerank is ", rerank, ", but the index stores no vectors; create it with refine on");
  }
}

void check_search_options(const Settings& settings, const gpuann_search_options& options) {
  check_not_negative("probes", options.probes);
  check_range("rerank", options.rerank, GPUANN_OFF, kMaxK);
  check_option("scan", options.scan, 1, GPUANN_SCAN_RESIDUAL_TABLES);
  check_rerank(settings, options.rerank);
  check_recall(options.recall);
  if (options.probes != 0 && options.recall != 0) {
    refuse("probes is ", options.probes, ", but a search that is given a recall finds its own");
  }
}

int64_t rerank_depth(const Settings& settings, const Model& model, int32_t asked, int64_t k) {
  const int32_t rerank = asked != 0 ? asked : settings.rerank;
  if (rerank > 0) return std::max<int64_t>(rerank, k);
  return rerank == 0 && stores_vectors(settings) ? model.codec->default_rerank(k) : 0;
}

}  // namespace gpuann
