#include "plugins/sqlite/cache/attributes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {
namespace {

// The bits of a negative double grow as it falls. Adding 0 turns -0, which equals 0, into it.
int64_t ordered_bits(double real) {
  const auto bits = std::bit_cast<int64_t>(real + 0.0);
  return bits < 0 ? bits ^ INT64_MAX : bits;
}

// Absent if no value of the column's type equals the operand.
std::optional<int64_t> number_attribute(const ScalarColumn& column, sqlite3_value* operand) {
  const int type = sqlite3_value_numeric_type(operand);
  if (type != SQLITE_FLOAT && type != SQLITE_INTEGER) return std::nullopt;
  const double real = sqlite3_value_double(operand);
  const int64_t integer = sqlite3_value_int64(operand);
  const bool are_equal = real < 0x1p63 && real >= -0x1p63 && real == std::trunc(real) &&
                         static_cast<int64_t>(real) == integer;
  if (column.type == ScalarColumn::Type::real) {
    return type == SQLITE_FLOAT || are_equal ? std::optional(ordered_bits(real)) : std::nullopt;
  }
  return type == SQLITE_INTEGER || are_equal ? std::optional(integer) : std::nullopt;
}

// One end of a range on a column of numbers. Absent if the operand is too far from their type.
std::optional<gpuann_condition> number_bound(const Condition& condition) {
  constexpr std::array kRanges = {GPUANN_COMPARE_LESS, GPUANN_COMPARE_LESS_OR_EQUAL,
                                  GPUANN_COMPARE_GREATER, GPUANN_COMPARE_GREATER_OR_EQUAL};
  const int attribute = condition.column->attribute.value_or(0);
  sqlite3_value* operand = condition.values[0].get();
  if (const std::optional<int64_t> number = number_attribute(*condition.column, operand)) {
    const int end = static_cast<int>(condition.comparison) - static_cast<int>(Comparison::less);
    return gpuann_condition{attribute, kRanges[end], *number};
  }
  if (sqlite3_value_type(operand) != SQLITE_FLOAT) return std::nullopt;
  const double real = sqlite3_value_double(operand);  // on a column of integers
  if (std::abs(real) >= 0x1p63) return std::nullopt;
  const bool is_lower = condition.comparison >= Comparison::greater;
  return gpuann_condition{attribute,
                          is_lower ? GPUANN_COMPARE_GREATER : GPUANN_COMPARE_LESS_OR_EQUAL,
                          static_cast<int64_t>(std::floor(real))};
}

bool is_range(Comparison comparison) {
  return comparison >= Comparison::less && comparison <= Comparison::greater_or_equal;
}

// A database in UTF-16 orders its texts by those bytes.
bool orders_texts_as_utf8(Storage& storage) {
  Query length = storage.tables().run("SELECT length(CAST('a' AS BLOB))");
  return length.step() && length.integer(0) == 1;
}

}  // namespace

bool Attributes::can_test(Storage& storage, const Condition& condition) {
  const ScalarColumn& column = *condition.column;
  const Comparison comparison = condition.comparison;
  if (!column.attribute) return false;
  if (comparison == Comparison::is_not) return !is_given(condition.values[0].get());
  if (comparison > Comparison::is_not && comparison != Comparison::in) return false;

  const bool is_text = column.type == ScalarColumn::Type::text;
  if (is_text && !same_name(condition.collation, "BINARY")) return false;
  if (!is_range(comparison)) return true;
  sqlite3_value* bound = condition.values[0].get();
  if (!is_given(bound)) return true;
  if (!is_text) return number_bound(condition).has_value();
  return sqlite3_value_type(bound) != SQLITE_BLOB && orders_texts_as_utf8(storage);
}

int64_t Attributes::number_of(Dictionary& dictionary, std::string_view text) {
  constexpr size_t kEntryBytes = 80;  // about a node of the map
  const auto found = dictionary.lower_bound(text);
  if (found != dictionary.end() && found->first == text) return found->second;
  bytes_ += kEntryBytes + text.size();
  return dictionary.emplace_hint(found, text, std::ssize(dictionary))->second;
}

void Attributes::append(const Definition& table, const StoredRow& row, AttributeRows& rows) {
  uint8_t nulls = 0;
  for (size_t attribute = 0; attribute < table.attributes.size(); ++attribute) {
    const ScalarColumn& column = table.scalars[table.attributes[attribute]];
    sqlite3_value* value = row.attribute(column);
    int64_t number = 0;
    if (!is_given(value)) {
      nulls |= 1 << attribute;
    } else if (column.type == ScalarColumn::Type::text) {
      number = number_of(dictionaries_[attribute], text_of(value));
    } else {
      number = number_attribute(column, value).value_or(0);
    }
    rows.values.push_back(number);
  }
  rows.nulls.push_back(nulls);
}

bool Attributes::is_bloated(int64_t rows) const {
  return std::ranges::any_of(dictionaries_, [rows](const Dictionary& dictionary) {
    return std::ssize(dictionary) > rows + changes_to_keep(rows);
  });
}

class Attributes::Builder {
 public:
  explicit Builder(const Attributes& attributes) : dictionaries_(attributes.dictionaries_) {}

  void add(const Condition& condition) {
    const ScalarColumn& column = *condition.column;
    const int attribute = column.attribute.value_or(0);
    const Comparison comparison = condition.comparison;
    if (comparison == Comparison::in) return add_set(condition, GPUANN_COMPARE_IN);

    sqlite3_value* operand = condition.values[0].get();
    if (comparison == Comparison::is_not) {
      conditions_.push_back({attribute, GPUANN_COMPARE_IS_NOT_NULL, 0});
    } else if (!is_given(operand)) {  // with which no other comparison is true
      conditions_.push_back(
          {attribute, comparison == Comparison::is ? GPUANN_COMPARE_IS_NULL : GPUANN_COMPARE_IN,
           0});
    } else if (!is_range(comparison)) {
      add_set(condition,
              comparison == Comparison::not_equal ? GPUANN_COMPARE_NOT_IN : GPUANN_COMPARE_IN);
    } else if (column.type == ScalarColumn::Type::text) {
      narrow_range(attribute, comparison, text_of(operand));
    } else if (const std::optional<gpuann_condition> bound = number_bound(condition)) {
      conditions_.push_back(*bound);
    }
  }

  Predicates finish(const Context& context) {
    for (int attribute = 0; attribute < GPUANN_MAX_ATTRIBUTES; ++attribute) add_range(attribute);
    gpuann_predicates* made = nullptr;
    call(&gpuann_api::predicates_create, context.get(), 1, conditions_.data(),
         std::ssize(conditions_), nullptr, members_.data(), std::ssize(members_), &made, nullptr);
    return Predicates(made);
  }

 private:
  // The texts from `from` to before `to`. The next text after any is itself and a zero byte.
  struct TextRange {
    std::optional<std::string> from;
    std::optional<std::string> to;
  };

  // Absent if no row can have the value.
  std::optional<int64_t> find(const ScalarColumn& column, sqlite3_value* value) const {
    if (!is_given(value) || sqlite3_value_type(value) == SQLITE_BLOB) return std::nullopt;
    if (column.type != ScalarColumn::Type::text) return number_attribute(column, value);
    const Dictionary& dictionary = dictionaries_[column.attribute.value_or(0)];
    const auto found = dictionary.find(text_of(value));
    return found != dictionary.end() ? std::optional(found->second) : std::nullopt;
  }

  void add_set(const Condition& condition, int32_t comparison) {
    const int64_t before = std::ssize(members_);
    for (const OwnedValue& value : condition.values) {
      if (const auto number = find(*condition.column, value.get())) members_.push_back(*number);
    }
    conditions_.push_back(
        {condition.column->attribute.value_or(0), comparison, std::ssize(members_) - before});
  }

  void narrow_range(int attribute, Comparison comparison, std::string_view operand) {
    std::string bound(operand);
    if (comparison == Comparison::less_or_equal || comparison == Comparison::greater) bound += '\0';
    auto& [from, to] = ranges_[attribute];
    if (comparison >= Comparison::greater) {
      if (!from || bound > *from) from = bound;
    } else if (!to || bound < *to) {
      to = bound;
    }
  }

  void add_range(int attribute) {
    const auto& [from, to] = ranges_[attribute];
    if (!from && !to) return;
    const Dictionary& dictionary = dictionaries_[attribute];
    const int64_t before = std::ssize(members_);
    for (auto entry = dictionary.lower_bound(from.value_or(""));
         entry != dictionary.end() && (!to || entry->first < *to); ++entry) {
      members_.push_back(entry->second);
    }
    conditions_.push_back({attribute, GPUANN_COMPARE_IN, std::ssize(members_) - before});
  }

  const std::array<Dictionary, GPUANN_MAX_ATTRIBUTES>& dictionaries_;
  std::array<TextRange, GPUANN_MAX_ATTRIBUTES> ranges_;
  std::vector<gpuann_condition> conditions_;
  std::vector<int64_t> members_;
};

Predicates Attributes::make_predicate(const Context& context,
                                      std::span<const Condition> conditions) const {
  Builder builder(*this);
  for (const Condition& condition : conditions) builder.add(condition);
  return builder.finish(context);
}

}  // namespace gpuann::sqlite
