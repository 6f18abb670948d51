#include "plugins/sqlite/storage/definition.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {
namespace {

using Tokens = std::span<const std::string>;
using Field = int32_t gpuann_index_options::*;

// In the order of Column. They follow the user's columns, and kRecallColumn follows them.
constexpr std::array kHiddenColumns = {"distance", "k", "probes", "rerank", "command"};

struct Choice {
  const char* word;
  int32_t value;
};

constexpr auto kMetrics = std::to_array<Choice>({{"l2", GPUANN_METRIC_L2},
                                                 {"cosine", GPUANN_METRIC_COSINE},
                                                 {"inner_product", GPUANN_METRIC_INNER_PRODUCT}});
constexpr auto kKinds = std::to_array<Choice>(
    {{"ivf_pq", GPUANN_KIND_IVF_PQ}, {"flat", GPUANN_KIND_FLAT}, {"auto", GPUANN_KIND_AUTO}});
constexpr auto kSwitch = std::to_array<Choice>({{"on", GPUANN_ON}, {"off", GPUANN_OFF}});

// The tables that take an option. Each of these includes those after it.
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

// name=value, any number of times.
void read_options(Tokens tokens, gpuann_index_options& options) {
  for (; !tokens.empty(); tokens = tokens.subspan(3)) {
    if (tokens.size() < 3 || tokens[1] != "=") {
      refuse("expected an option, as name=value, at ", in_quotes(tokens[0]));
    }
    const Option& option = look_up(kOptions, "option", tokens[0]);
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

void settle_options(gpuann_index_options& options) {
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
  if (options.metric == 0) options.metric = GPUANN_METRIC_L2;
  if (options.refine == 0) options.refine = GPUANN_ON;
}

bool is_hidden_column(const std::string& name) {
  return std::ranges::any_of(kHiddenColumns,
                             [&](const char* hidden) { return same_name(name, hidden); });
}

const std::string& column_name(const std::string& name) {
  if (is_hidden_column(name)) {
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
  definition.rowid_column = column_name(tokens[0]);
  definition.rowid_is_first = definition.dimension == 0;
}

bool is_options(Tokens tokens) { return tokens.size() >= 2 && tokens[1] == "="; }

bool is_primary_key(Tokens tokens) {
  return tokens.size() == 4 && same_name(tokens[2], "primary") && same_name(tokens[3], "key");
}

void read_argument(const char* argument, Definition& definition) {
  const std::vector<std::string> tokens = split_tokens(argument);
  if (is_options(tokens)) {
    read_options(tokens, definition.options);
  } else if (is_primary_key(tokens)) {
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

void read_arguments(std::span<const char* const> arguments, Definition& definition) {
  const auto is_key = [](const char* argument) { return is_primary_key(split_tokens(argument)); };
  if (std::ranges::count_if(arguments, is_key) > 1)
    refuse("the table has more than one primary key");
  for (const char* argument : arguments) read_argument(argument, definition);
  if (definition.dimension == 0) {
    refuse("a gpuann table needs a vector column, such as embedding float[768]");
  }
  settle_options(definition.options);
}

std::vector<std::string> guess_columns(std::span<const char* const> arguments) {
  std::vector<std::string> names;
  for (const char* argument : arguments) {
    std::vector<std::string> tokens = split_tokens(argument);
    std::erase(tokens, "+");
    if (tokens.empty() || is_options(tokens) || is_hidden_column(tokens[0])) continue;
    names.push_back(tokens[0]);
  }
  return names;
}

std::vector<std::string> visible_columns(const Definition& definition) {
  std::vector<std::string> columns;
  if (!definition.fault.empty()) {
    for (const std::string& name : definition.seeming_columns) columns.push_back(in_quotes(name));
    return columns;
  }
  // SQLite makes min() a look-up only of a column that cannot be NULL.
  columns = {text(in_quotes(definition.rowid_column), " INTEGER NOT NULL"),
             text(in_quotes(definition.vector_column), " BLOB")};
  if (!definition.rowid_is_first) std::swap(columns[0], columns[1]);
  return columns;
}

}  // namespace

Definition::Definition(std::span<const char* const> arguments) {
  try {
    read_arguments(arguments, *this);
  } catch (const Error& error) {
    fault = error.what();
    seeming_columns = guess_columns(arguments);
  }
}

std::string Definition::declaration() const {
  std::string columns;
  for (const std::string& visible : visible_columns(*this)) columns += text(visible, ",");
  for (const char* hidden : kHiddenColumns) columns += text(hidden, " HIDDEN,");
  const bool is_taken =
      same_name(vector_column, kRecallColumn) || same_name(rowid_column, kRecallColumn);
  if (fault.empty() && !is_taken) columns += text(kRecallColumn, " HIDDEN,");
  columns.pop_back();
  return text("CREATE TABLE x(", columns, ")");
}

Column Definition::column_at(int position) const {
  if (position >= static_cast<int>(Column::distance)) return static_cast<Column>(position);
  return position == (rowid_is_first ? 1 : 0) ? Column::vector : Column::rowid;
}

}  // namespace gpuann::sqlite
