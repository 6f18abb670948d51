#include "plugins/sqlite/storage/definition.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {
namespace {

using Tokens = std::span<const std::string>;
using Field = int32_t gpuann_index_options::*;

// In the order of Column. They follow the user's columns.
constexpr std::array kHiddenColumns = {"distance", "k", "probes", "rerank", "command"};

struct Choice {
  const char* word;
  int32_t value;
};

constexpr auto kMetrics = std::to_array<Choice>({{"l2", GPUANN_METRIC_L2},
                                                 {"cosine", GPUANN_METRIC_COSINE},
                                                 {"inner_product", GPUANN_METRIC_INNER_PRODUCT}});
constexpr auto kKinds =
    std::to_array<Choice>({{"ivf_pq", GPUANN_KIND_IVF_PQ}, {"flat", GPUANN_KIND_FLAT}});
constexpr auto kSwitch = std::to_array<Choice>({{"on", GPUANN_ON}, {"off", GPUANN_OFF}});

struct Option {
  const char* word;
  Field field;
  std::span<const Choice> choices;  // empty for a number
};

constexpr auto kOptions = std::to_array<Option>({
    {"distance_metric", &gpuann_index_options::metric, kMetrics},
    {"kind", &gpuann_index_options::kind, kKinds},
    {"lists", &gpuann_index_options::lists, {}},
    {"subquantizers", &gpuann_index_options::subquantizers, {}},
    {"bits", &gpuann_index_options::bits, {}},
    {"refine", &gpuann_index_options::refine, kSwitch},
    {"rotation", &gpuann_index_options::rotation, kSwitch},
    {"probes", &gpuann_index_options::probes, {}},
    {"rerank", &gpuann_index_options::rerank, {}},
});

bool is_among(const std::string& token, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return same_name(token, word); });
}

template <class Entries>
const auto& look_up(const Entries& entries, std::string_view what, const std::string& word) {
  std::string known;
  for (const auto& entry : entries) {
    if (same_name(word, entry.word)) return entry;
    known += text(known.empty() ? "" : ", ", entry.word);
  }
  refuse("gpuann has no ", what, " ", in_quotes(word), "; it has ", known);
}

int32_t read_count(std::string_view what, const std::string& token, int32_t most) {
  const char* const end = token.data() + token.size();
  int32_t count = 0;
  const auto [stop, fault] = std::from_chars(token.data(), end, count);
  if (fault != std::errc() || stop != end || count < 1 || count > most) {
    refuse(what, " is ", in_quotes(token), ", but must be an integer from 1 to ", most);
  }
  return count;
}

// name=value, any number of times.
void read_options(Tokens tokens, gpuann_index_options& options) {
  for (; !tokens.empty(); tokens = tokens.subspan(3)) {
    if (tokens.size() < 3 || tokens[1] != "=") {
      refuse("expected an option, as name=value, at ", in_quotes(tokens[0]));
    }
    const Option& option = look_up(kOptions, "option", tokens[0]);
    if (options.*option.field != 0) refuse("the option ", option.word, " is given twice");
    options.*option.field = option.choices.empty()
                                ? read_count(option.word, tokens[2], INT32_MAX)
                                : look_up(option.choices, option.word, tokens[2]).value;
  }
}

const std::string& column_name(const std::string& name) {
  const auto is_it = [&](const char* reserved) { return same_name(name, reserved); };
  if (std::ranges::any_of(kHiddenColumns, is_it)) {
    refuse("a column cannot be named ", in_quotes(name), ": every gpuann table has one so named");
  }
  return name;
}

// name float[dimension] options
void read_vector_column(Tokens tokens, Definition& definition) {
  if (definition.dimension != 0) refuse("a gpuann table has one vector column; make one for each");
  if (same_name(tokens[0], "rowid")) refuse("the vector column cannot be named rowid");
  definition.vector_column = column_name(tokens[0]);
  definition.dimension = read_count("the dimension", tokens[2], limits().max_dimension);
  read_options(tokens.subspan(3), definition.options);
}

// name integer primary key
void read_primary_key(Tokens tokens, Definition& definition) {
  if (!is_among(tokens[1], {"integer", "int"})) refuse("gpuann has only integer primary keys");
  if (definition.rowid_alias) refuse("the table has more than one primary key");
  definition.rowid_alias = column_name(tokens[0]);
  definition.alias_is_first = definition.dimension == 0;
}

void read_argument(const char* argument, Definition& definition) {
  const std::vector<std::string> tokens = split_tokens(argument);
  if (tokens.size() >= 2 && tokens[1] == "=") {
    read_options(tokens, definition.options);
  } else if (tokens.size() == 4 && same_name(tokens[2], "primary") && same_name(tokens[3], "key")) {
    read_primary_key(tokens, definition);
  } else if (tokens.size() >= 3 && is_among(tokens[1], {"float", "float32", "f32"})) {
    read_vector_column(tokens, definition);
  } else if (tokens.size() >= 3 && is_among(tokens[1], {"int8", "i8", "bit"})) {
    refuse("gpuann has no ", tokens[1], " vectors; it has float[N]");
  } else {
    refuse(in_quotes(argument),
           " is not a vector column such as embedding float[768]. gpuann has no ",
           "metadata, auxiliary or partition key columns: keep them in an ordinary table, and ",
           "filter with rowid IN (SELECT ...)");
  }
}

}  // namespace

Definition::Definition(std::span<const char* const> arguments) {
  for (const char* argument : arguments) read_argument(argument, *this);
  if (dimension == 0) refuse("a gpuann table needs a vector column, such as embedding float[768]");
  if (options.metric == 0) options.metric = GPUANN_METRIC_L2;
  if (options.refine == 0) options.refine = GPUANN_ON;
}

std::string Definition::declaration() const {
  std::string columns = text(in_quotes(vector_column), " BLOB");
  if (rowid_alias) {
    const std::string alias = text(in_quotes(*rowid_alias), " INTEGER");
    columns = alias_is_first ? text(alias, ", ", columns) : text(columns, ", ", alias);
  }
  for (const char* hidden : kHiddenColumns) columns += text(", ", hidden, " HIDDEN");
  return text("CREATE TABLE x(", columns, ")");
}

Column Definition::column_at(int position) const {
  const int first_hidden = rowid_alias ? 2 : 1;
  if (position >= first_hidden) {
    return static_cast<Column>(static_cast<int>(Column::distance) + position - first_hidden);
  }
  return position == (alias_is_first ? 1 : 0) ? Column::vector : Column::rowid;
}

}  // namespace gpuann::sqlite
