#include "src/index/settings.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "src/base/error.hpp"
#include "src/codec/pq/pq_kind.hpp"
#include "src/codec/scalar/scalar_kind.hpp"
#include "src/index/automatic.hpp"
#include "src/ivf/training.hpp"

namespace gpuann {
namespace {

enum class Life : uint8_t { fixed, changeable };

// One 32-bit option. Besides 0 it takes the values from `least` to `most`.
struct Field {
  const char* name;
  int32_t gpuann_index_options::*member;
  Life life;
  int32_t least;
  int32_t most;
  int32_t standard;  // its default; 0 if that depends on something else
};

constexpr auto kFields = std::to_array<Field>({
    {"kind", &Settings::kind, Life::fixed, 1, GPUANN_KIND_AUTO, GPUANN_KIND_IVF_PQ},
    {"metric", &Settings::metric, Life::fixed, 1, GPUANN_METRIC_COSINE, GPUANN_METRIC_L2},
    {"lists", &Settings::lists, Life::fixed, 1, kMaxLists, 0},
    {"subquantizers", &Settings::subquantizers, Life::fixed, 1, kMaxDimension, 0},
    {"bits", &Settings::bits, Life::fixed, 1, kMaxScalarBits, 0},
    {"refine", &Settings::refine, Life::fixed, GPUANN_OFF, GPUANN_ON, GPUANN_OFF},
    {"vector_type", &Settings::vector_type, Life::fixed, 1, GPUANN_TYPE_I8, GPUANN_TYPE_F32},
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
    {"components", &Settings::components, Life::fixed, 1, kMaxDimension, 0},
    {"second_list", &Settings::second_list, Life::fixed, GPUANN_OFF, GPUANN_ON, 0},
    {"attributes", &Settings::attributes, Life::fixed, 1, kMaxAttributes, 0},
});

// Other kinds take any value of these that is in range, and ignore it.
constexpr std::array kPqFields = {&Settings::subquantizers, &Settings::rotation};
constexpr std::array kScalarFields = {&Settings::components};
constexpr std::array kIvfFields = {&Settings::lists,  &Settings::bits,   &Settings::refine,
                                   &Settings::probes, &Settings::rerank, &Settings::second_list};

// Their places here are their bits in Settings::chosen, which files hold. The next bit is for
// `expected_rows`.
constexpr std::array kChosenFields = {&Settings::lists, &Settings::bits, &Settings::components,
                                      &Settings::second_list};
constexpr uint64_t kChoseExpectedRows = 1U << kChosenFields.size();

bool has_pq(const gpuann_index_options& settings) {
  return settings.kind == 0 || settings.kind == GPUANN_KIND_IVF_PQ;
}

bool is_ignored(const Settings& settings, const Field& field) {
  const auto among = [&](const auto& fields) {
    return std::ranges::count(fields, field.member) != 0;
  };
  if (among(kPqFields)) return !has_pq(settings);
  if (among(kScalarFields)) return has_pq(settings) || is_flat(settings);
  return among(kIvfFields) && is_flat(settings);
}

void check_recall(double recall) {
  if (!(recall >= 0 && recall <= 1)) {
    refuse("recall is ", std::to_string(recall), ", but must be at most 1, or 0 for the default");
  }
}

void check_options(int32_t encoded_dimension, const gpuann_index_options& options) {
  check_option("subquantizers", options.subquantizers, 1, encoded_dimension);
  check_option("components", options.components, 1, encoded_dimension);
  if (has_pq(options)) check_option("bits", options.bits, kMinPqBits, kMaxPqBits);
  if (options.vector_type == GPUANN_TYPE_BF16 || options.vector_type == GPUANN_TYPE_U8) {
    refuse("vector_type is ", options.vector_type,
           ", but must be GPUANN_TYPE_F32, _F16 or _I8, or 0 for the default");
  }
  for (const Field& field : kFields) {
    check_option(field.name, options.*field.member, field.least, field.most);
  }
  check_not_negative("expected_rows", options.expected_rows);
  check_recall(options.recall);
}

void fill_defaults(int32_t dimension, Settings& settings) {
  const bool automatic = settings.kind == GPUANN_KIND_AUTO;
  if (automatic && settings.refine == 0) settings.refine = GPUANN_ON;
  if (!automatic && settings.second_list == 0) settings.second_list = GPUANN_OFF;
  for (const Field& field : kFields) {
    if (settings.*field.member == 0) settings.*field.member = field.standard;
    if (is_ignored(settings, field)) settings.*field.member = 0;
  }
  if (is_flat(settings)) {
    settings.refine = GPUANN_OFF;
    settings.recall = 0;
  } else {
    codec_kind_of(settings).fill_defaults(dimension, settings);
    if (settings.probes == 0 && settings.recall == 0) settings.recall = kDefaultRecall;
  }
  if (settings.recall != 0) settings.probes = default_probes(settings.lists);
  if (settings.precomputed_terms == 0) settings.precomputed_terms = GPUANN_ON;
}

// A caller may give back what gpuann_index_get_info() showed, which has both probes and a recall.
// If it has changed the probes, it means them.
gpuann_index_options as_meant(gpuann_index_options options, int32_t lists) {
  check_recall(options.recall);
  if (options.probes != 0 && options.probes != default_probes(lists)) options.recall = 0;
  return options;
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
  if (overrides.expected_rows != 0) {
    settings.expected_rows = overrides.expected_rows;
    settings.chosen &= ~kChoseExpectedRows;
  }
  if (overrides.probes != 0 || overrides.recall != 0) settings.recall = overrides.recall;
  if (overrides.seed != 0) settings.seed = overrides.seed;
}

// For settings that were resolved, and then changed. Their sub-quantizers are settled, and only
// those depend on the dimension.
Settings revised(const Settings& changed) {
  Settings settings = resolve_settings(kMaxDimension, changed);
  settings.chosen = changed.chosen;
  return settings;
}

// Takes on those of the overrides that only retraining may change.
void reshape(const gpuann_index_options& overrides, Settings& settings) {
  if (overrides.kind != 0 && overrides.kind != settings.kind &&
      overrides.kind != GPUANN_KIND_FLAT) {
    settings.kind = overrides.kind;
    settings.subquantizers = overrides.subquantizers;
    settings.bits = overrides.bits;
    settings.components = settings.second_list = 0;
  }
  if (overrides.second_list != 0) settings.second_list = overrides.second_list;
  if (has_pq(settings)) return;
  if (overrides.components != 0) settings.components = overrides.components;
  if (overrides.bits != 0) settings.bits = overrides.bits;
}

}  // namespace

Settings resolve_settings(int32_t dimension, const gpuann_index_options& options) {
  check_options(dimension, options);
  Settings settings{options};
  fill_defaults(dimension, settings);
  check_rerank(settings, settings.rerank);
  return settings;
}

Settings new_settings(int32_t dimension, const gpuann_index_options& options) {
  check_options(dimension, options);
  return resolve_settings(dimension, as_meant(options, options.lists));
}

Settings with_overrides(const Settings& settings, const gpuann_index_options& overrides) {
  Settings changed = settings;
  apply_overrides(as_meant(overrides, settings.lists), changed);
  return revised(changed);
}

Settings without_choices(const Settings& settings) {
  if (settings.chosen == 0) return settings;
  Settings named = settings;
  for (size_t bit = 0; bit < kChosenFields.size(); ++bit) {
    if ((settings.chosen >> bit & 1U) != 0) named.*kChosenFields[bit] = 0;
  }
  if ((settings.chosen & kChoseExpectedRows) != 0) named.expected_rows = 0;
  return resolve_settings(kMaxDimension, named);
}

// Only GPUANN_KIND_AUTO tells the lists that were named from those that were chosen.
Settings settings_for_training(const Settings& settings, int64_t training_rows, bool on_gpu) {
  const bool automatic = settings.kind == GPUANN_KIND_AUTO;
  Settings chosen = settings;
  for (size_t bit = 0; bit < kChosenFields.size() && !has_pq(settings); ++bit) {
    const bool remembered = automatic || kChosenFields[bit] != &Settings::lists;
    if (remembered && settings.*kChosenFields[bit] == 0) chosen.chosen |= 1U << bit;
  }
  if (automatic && settings.expected_rows == 0) chosen.chosen |= kChoseExpectedRows;
  if (chosen.expected_rows == 0) chosen.expected_rows = training_rows;
  if (automatic) choose_lists(chosen, training_rows, on_gpu);
  if (chosen.lists == 0) chosen.lists = default_lists(chosen.expected_rows, training_rows);
  if (chosen.probes == 0) chosen.probes = default_probes(chosen.lists);
  return chosen;
}

Settings settings_for_retraining(int32_t dimension, const Settings& settings, bool trained,
                                 const gpuann_index_options& overrides) {
  Settings wanted = without_choices(settings);
  wanted.expected_rows = 0;
  if ((trained && settings.kind != GPUANN_KIND_AUTO) || overrides.lists != 0)
    wanted.lists = overrides.lists;
  if (trained) wanted.probes = 0;
  reshape(overrides, wanted);
  apply_overrides(as_meant(overrides, settings.lists), wanted);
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
  return {.store = {.attributes = settings.attributes,
                    .half_scoring = settings.scoring_type == GPUANN_TYPE_F16,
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
    model.vector_type = settings.vector_type == GPUANN_TYPE_F32   ? VectorType::f32
                        : settings.vector_type == GPUANN_TYPE_F16 ? VectorType::f16
                                                                  : VectorType::i8;
  }
  return model;
}

// The one place that names the kinds of code.
const CodecKind& codec_kind_of(const Settings& settings) {
  return has_pq(settings) ? pq_kind() : scalar_kind();
}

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
