#include "plugins/sqlite/storage/definition.hpp"

#include <algorithm>
#include <array>

#include "plugins/sqlite/storage/options.hpp"

namespace gpuann::sqlite {
namespace {

using Type = ScalarColumn::Type;
using Use = ScalarColumn::Use;

// In the order of Role. They follow the user's columns.
constexpr std::array kHiddenColumns = {"distance", "k",       "probes",
                                       "rerank",   "command", kRecallColumn};

constexpr auto kElements = std::to_array<Word<Element>>({{"float", Element::float32},
                                                         {"float32", Element::float32},
                                                         {"f32", Element::float32},
                                                         {"int8", Element::int8},
                                                         {"i8", Element::int8},
                                                         {"bit", Element::bit}});

constexpr auto kTypes = std::to_array<Word<Type>>({{"integer", Type::integer},
                                                   {"int", Type::integer},
                                                   {"int64", Type::integer},
                                                   {"integer64", Type::integer},
                                                   {"bigint", Type::integer},
                                                   {"float", Type::real},
                                                   {"double", Type::real},
                                                   {"real", Type::real},
                                                   {"float64", Type::real},
                                                   {"f64", Type::real},
                                                   {"text", Type::text},
                                                   {"boolean", Type::boolean},
                                                   {"bool", Type::boolean},
                                                   {"blob", Type::blob}});

// Takes these words off the front, if they are there.
bool take_words(Tokens& tokens, std::initializer_list<const char*> words) {
  if (tokens.size() < words.size() ||
      !std::ranges::equal(tokens.first(words.size()), words, same_name)) {
    return false;
  }
  tokens = tokens.subspan(words.size());
  return true;
}

// The other hidden columns give way to a user's.
bool is_reserved(const std::string& name) {
  return same_name(name, "distance") || same_name(name, "k");
}

const std::string& column_name(const std::string& name) {
  if (is_reserved(name)) {
    refuse("a column cannot be named ", in_quotes(name), ": every gpuann table has one so named");
  }
  return name;
}

// What follows the type of any other column is a word.
bool is_vector_column(Tokens tokens) {
  if (tokens.size() < 3) return false;
  const char first = tokens[2].c_str()[0];
  return !(first >= 'a' && first <= 'z') && !(first >= 'A' && first <= 'Z');
}

class DefinitionReader {
 public:
  explicit DefinitionReader(Definition& definition) : definition_(definition) {}

  void read(const char* argument) {
    const std::vector<std::string> tokens = split_tokens(argument);
    if (is_options(tokens)) {
      table_options_.insert(table_options_.end(), tokens.begin(), tokens.end());
    } else if (is_vector_column(tokens)) {
      read_vector_column(tokens);
    } else {
      read_scalar_column(tokens, argument);
    }
  }

  void finish() {
    if (definition_.vectors.empty()) {
      refuse("a gpuann table needs a vector column, such as embedding float[768]");
    }
    share_table_options();
    choose_attributes();
    arrange_columns();
  }

 private:
  // name element[dimension], then options and NOT NULL, which always holds
  void read_vector_column(Tokens tokens) {
    if (same_name(tokens[0], "rowid")) refuse("the vector column cannot be named rowid");
    VectorColumn column{
        .name = column_name(tokens[0]),
        .element = look_up(kElements, "type of vector", tokens[1]).value,
        .dimension = read_count("the dimension", tokens[2], limits().max_dimension)};
    if (column.element == Element::bit && column.dimension % 8 != 0) {
      refuse("the dimension is ", column.dimension, ", but bits need a multiple of 8");
    }
    for (tokens = tokens.subspan(3); !tokens.empty();) {
      if (take_words(tokens, {"not", "null"})) continue;
      const Tokens option = tokens.first(std::min<size_t>(3, tokens.size()));
      read_options(option, column);
      tokens = tokens.subspan(option.size());
    }
    definition_.shown.push_back({Role::vector, static_cast<int>(definition_.vectors.size())});
    definition_.vectors.push_back(std::move(column));
  }

  // [+] name type constraints
  void read_scalar_column(Tokens tokens, const char* argument) {
    const bool is_auxiliary = take_words(tokens, {"+"});
    if (tokens.size() < 2) refuse("the column ", in_quotes(argument), " needs a type");
    ScalarColumn column{.name = column_name(tokens[0]),
                        .number = static_cast<int>(definition_.scalars.size()),
                        .type = look_up(kTypes, "type of column", tokens[1]).value,
                        .use = is_auxiliary ? Use::auxiliary : Use::metadata,
                        .attribute = {}};
    tokens = tokens.subspan(2);
    const bool starts_as_key = !tokens.empty() && same_name(tokens[0], "primary");
    read_constraints(tokens, column);
    if (column.type == Type::blob && column.use != Use::auxiliary) {
      refuse("only an auxiliary column can be a blob: put + before ", in_quotes(column.name));
    }
    if (column.increments && (column.use != Use::key || column.type != Type::integer)) {
      refuse("AUTOINCREMENT belongs to an integer primary key");
    }
    if (column.increments) definition_.reuses_rowids = false;

    // Where NOT NULL comes first, sqlite-vec overlooks the key: it keeps the column in its place,
    // beside a rowid. The same shape here lets SELECT * move such a table.
    const bool is_first = starts_as_key || same_name(column.name, "rowid");
    if (column.use == Use::key) note_key(column, is_first);
    if (column.use == Use::key && is_first && column.type == Type::integer) {
      definition_.rowid_column = column.name;
      definition_.shown.push_back({Role::rowid});
    } else {
      definition_.shown.push_back({Role::scalar, column.number});
      definition_.scalars.push_back(std::move(column));
    }
  }

  static void read_constraints(Tokens tokens, ScalarColumn& column) {
    while (!tokens.empty()) {
      const bool may_be_key = column.use == Use::metadata;
      if (may_be_key && take_words(tokens, {"primary", "key"})) {
        column.use = Use::key;
        column.is_required = true;
        take_words(tokens, {"asc"});
      } else if (may_be_key && take_words(tokens, {"partition", "key"})) {
        column.use = Use::partition;
      } else if (take_words(tokens, {"not", "null"})) {
        column.is_required = true;
      } else if (take_words(tokens, {"autoincrement"})) {
        column.increments = true;
      } else if (!take_words(tokens, {"null"}) &&
                 !(column.use == Use::key && take_words(tokens, {"unique"}))) {
        refuse("gpuann cannot apply ", in_quotes(tokens[0]), " to the column ",
               in_quotes(column.name), "; it has NOT NULL, AUTOINCREMENT, and PRIMARY KEY or ",
               "PARTITION KEY without +");
      }
    }
  }

  void note_key(const ScalarColumn& key, bool is_first) {
    if (has_key_) refuse("the table has more than one primary key");
    if (key.type != Type::integer && key.type != Type::text) {
      refuse("a primary key must be integer or text");
    }
    has_key_ = true;
    if (is_first) key_position_ = std::ssize(definition_.shown);
  }

  // They go to the columns that the library indexes, or to all if there are none.
  void share_table_options() {
    const auto is_indexed = [](const VectorColumn& column) {
      return column.element != Element::bit && !column.is_scanned();
    };
    const bool has_indexed = std::ranges::any_of(definition_.vectors, is_indexed);
    for (VectorColumn& column : definition_.vectors) {
      if (is_indexed(column) || !has_indexed) read_options(table_options_, column);
      settle_options(column);
    }
  }

  // Partition keys come first, since the library keeps the rows of each value of attribute 0. A
  // term that no attribute serves is left to the shadow table, which then needs an index.
  void choose_attributes() {
    const bool has_scanned = std::ranges::any_of(definition_.vectors, &VectorColumn::is_scanned);
    for (const Use use : {Use::partition, Use::metadata}) {
      for (ScalarColumn& column : definition_.scalars) {
        if (column.use != use || definition_.attributes.size() == GPUANN_MAX_ATTRIBUTES) continue;
        column.attribute = static_cast<int>(definition_.attributes.size());
        definition_.attributes.push_back(column.number);
      }
    }
    for (ScalarColumn& column : definition_.scalars) {
      column.is_indexed = column.use == Use::metadata ? has_scanned || !column.attribute
                                                      : column.use != Use::auxiliary;
    }
    for (VectorColumn& column : definition_.vectors) {
      if (!column.is_scanned()) column.options.attributes = std::ssize(definition_.attributes);
    }
  }

  // sqlite-vec shows the key first, and never uses a rowid again. A plain table does neither, as
  // release 1.0 did not.
  void arrange_columns() {
    std::vector<Column>& shown = definition_.shown;
    if (!key_position_) shown.insert(shown.begin(), {Role::rowid});
    if (definition_.is_plain()) return;
    const auto key = shown.begin() + key_position_.value_or(0);
    std::rotate(shown.begin(), key, key + 1);
    if (shown[0].role == Role::rowid) definition_.reuses_rowids = false;
  }

  Definition& definition_;
  std::vector<std::string> table_options_;
  bool has_key_ = false;
  std::optional<ptrdiff_t> key_position_;  // if the key is shown in place of the rowid
};

std::vector<std::string> guess_columns(std::span<const char* const> arguments) {
  std::vector<std::string> names;
  for (const char* argument : arguments) {
    std::vector<std::string> tokens = split_tokens(argument);
    std::erase(tokens, "+");
    if (tokens.empty() || is_options(tokens) || is_reserved(tokens[0])) continue;
    names.push_back(tokens[0]);
  }
  return names;
}

}  // namespace

Definition::Definition(std::span<const char* const> arguments) {
  try {
    DefinitionReader reader(*this);
    for (const char* argument : arguments) reader.read(argument);
    reader.finish();
  } catch (const Error& error) {
    fault = error.what();
    seeming_columns = guess_columns(arguments);
    vectors.clear();
    scalars.clear();
    shown.clear();
  }
}

std::string Definition::declaration() const {
  std::vector<std::string> names;
  std::string columns;
  const auto add = [&](const std::string& name, const char* type) {
    columns += text(names.empty() ? "" : ",", in_quotes(name), " ", type);
    names.push_back(name);
  };
  for (const std::string& name : seeming_columns) add(name, "");
  for (const auto& [role, number] : shown) {
    // SQLite makes min() a look-up only of a column that cannot be NULL.
    if (role == Role::rowid) add(rowid_column, "INTEGER NOT NULL");
    if (role == Role::vector) add(vectors[number].name, "BLOB");
    if (role == Role::scalar) add(scalars[number].name, name_of(scalars[number].type));
  }
  for (std::string hidden : kHiddenColumns) {
    const auto is_same = [&](const std::string& name) { return same_name(name, hidden.c_str()); };
    while (std::ranges::any_of(names, is_same)) hidden.insert(0, "gpuann_");
    add(hidden, "HIDDEN");
  }
  return text("CREATE TABLE x(", columns, ")");
}

Column Definition::column_at(int position) const {
  if (position < 0) return {Role::rowid};
  if (position < std::ssize(shown)) return shown[position];
  return {static_cast<Role>(static_cast<int>(Role::distance) + position - std::ssize(shown))};
}

bool Definition::is_plain() const {
  return scalars.empty() && vectors.size() == 1 && vectors[0].element == Element::float32 &&
         !vectors[0].is_scanned();
}

const ScalarColumn* Definition::key() const {
  const auto found = std::ranges::find(scalars, Use::key, &ScalarColumn::use);
  return found != scalars.end() ? &*found : nullptr;
}

}  // namespace gpuann::sqlite
