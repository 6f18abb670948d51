#include "plugins/sqlite/storage/options.hpp"

#include <array>
#include <charconv>

namespace gpuann::sqlite {
namespace {

using Field = int32_t gpuann_index_options::*;

using Choice = Word<int32_t>;

constexpr auto kMetrics = std::to_array<Choice>({{"l2", GPUANN_METRIC_L2},
                                                 {"cosine", GPUANN_METRIC_COSINE},
                                                 {"inner_product", GPUANN_METRIC_INNER_PRODUCT},
                                                 {"l1", kMetricL1},
                                                 {"hamming", kMetricHamming}});
constexpr auto kKinds = std::to_array<Choice>(
    {{"ivf_pq", GPUANN_KIND_IVF_PQ}, {"flat", GPUANN_KIND_FLAT}, {"auto", GPUANN_KIND_AUTO}});
constexpr auto kSwitch = std::to_array<Choice>({{"on", GPUANN_ON}, {"off", GPUANN_OFF}});

// The columns that take an option. Each of these includes those after it.
enum class Takers { all, trained, pq };

struct Option {
  const char* word;
  Takers takers;
  Field field;                      // null for `recall`, which is no integer
  std::span<const Choice> choices;  // empty for a number
};

constexpr auto kOptions = std::to_array<Option>({
    {"distance_metric", Takers::all, &gpuann_index_options::metric, kMetrics},
    {"kind", Takers::all, &gpuann_index_options::kind, kKinds},
    {"lists", Takers::trained, &gpuann_index_options::lists, {}},
    {"subquantizers", Takers::pq, &gpuann_index_options::subquantizers, {}},
    {"bits", Takers::pq, &gpuann_index_options::bits, {}},
    {"refine", Takers::trained, &gpuann_index_options::refine, kSwitch},
    {"probes", Takers::trained, &gpuann_index_options::probes, {}},
    {"rerank", Takers::trained, &gpuann_index_options::rerank, {}},
    {"recall", Takers::trained, nullptr, {}},
});

double read_recall(const std::string& token) {
  const char* const end = token.data() + token.size();
  double recall = 0;
  const auto [stop, fault] = std::from_chars(token.data(), end, recall);
  if (fault != std::errc() || stop != end || !(recall > 0 && recall <= 1)) {
    refuse("recall is ", in_quotes(token), ", but must be a number above 0 and at most 1");
  }
  return recall;
}

bool is_set(const Option& option, const gpuann_index_options& options) {
  return option.field != nullptr ? options.*option.field != 0 : options.recall != 0;
}

void settle_metric(VectorColumn& column) {
  gpuann_index_options& options = column.options;
  const bool is_bit = column.element == Element::bit;
  if (options.metric == 0) options.metric = is_bit ? kMetricHamming : GPUANN_METRIC_L2;
  if (is_bit != (options.metric == kMetricHamming)) {
    refuse("distance_metric=hamming belongs to bit columns, which have no other");
  }
  if (!column.is_scanned()) return;
  for (const Option& option : kOptions) {
    if (is_set(option, options) && option.takers != Takers::all) {
      refuse("the option ", option.word, " does not suit ", in_quotes(column.name),
             ", since bits and l1 are always scanned");
    }
  }
  if (options.kind == GPUANN_KIND_IVF_PQ) refuse("bits and l1 are scanned, so their kind is flat");
  options.kind = GPUANN_KIND_FLAT;
}

}  // namespace

void read_options(Tokens tokens, VectorColumn& column) {
  gpuann_index_options& options = column.options;
  for (; !tokens.empty(); tokens = tokens.subspan(3)) {
    if (tokens.size() < 3 || tokens[1] != "=") {
      refuse("expected an option, as name=value, at ", in_quotes(tokens[0]));
    }
    if (same_name(tokens[0], "chunk_size")) {  // sqlite-vec's, which means nothing here
      read_count("chunk_size", tokens[2], INT32_MAX);
      continue;
    }
    const bool is_short = same_name(tokens[0], "distance");  // as sqlite-vec allows
    const Option& option = look_up(kOptions, "option", is_short ? "distance_metric" : tokens[0]);
    if (is_set(option, options)) refuse("the option ", option.word, " is given twice");
    if (option.field == nullptr) {
      options.recall = read_recall(tokens[2]);
    } else if (option.choices.empty()) {
      options.*option.field = read_count(option.word, tokens[2], INT32_MAX);
    } else {
      options.*option.field = look_up(option.choices, option.word, tokens[2]).value;
    }
  }
}

void settle_options(VectorColumn& column) {
  settle_metric(column);
  gpuann_index_options& options = column.options;
  for (const Option& option : kOptions) {
    if (!is_set(option, options) || option.takers == Takers::all) continue;
    const bool needs_pq =
        option.takers == Takers::pq ||
        (option.field == &gpuann_index_options::refine && options.refine == GPUANN_OFF);
    if (needs_pq && options.kind == 0) options.kind = GPUANN_KIND_IVF_PQ;
    if (options.kind == GPUANN_KIND_FLAT || (needs_pq && options.kind == GPUANN_KIND_AUTO)) {
      refuse("the option ", option.word, " belongs to tables of kind=ivf_pq",
             needs_pq ? "" : " or auto");
    }
  }
  if (options.kind == 0) options.kind = GPUANN_KIND_AUTO;
  if (options.probes != 0 && options.recall != 0) {
    refuse("a table takes the option probes or recall, but not both");
  }
  if (options.refine == 0) options.refine = GPUANN_ON;
}

}  // namespace gpuann::sqlite
