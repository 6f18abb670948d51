#include "plugins/sqlite/storage/conditions.hpp"

#include <algorithm>
#include <array>

namespace gpuann::sqlite {
namespace {

// In the order of Comparison.
constexpr std::array kOperators = {
    "=", "!=", "<", "<=", ">", ">=", "IS", "IS NOT", "LIKE", "GLOB", "REGEXP", "IN"};

void append_rowids(Storage& storage, const SqlTerms& terms, std::vector<int64_t>& rowids) {
  Statement statement = storage.tables().prepare("SELECT id FROM {vectors} WHERE 1", 0, terms.sql);
  for (Query rows = statement.run(terms.arguments); rows.step();) rowids.push_back(rows.integer(0));
}

// A statement takes only so many arguments, so a long list is cut into pieces.
std::vector<int64_t> select_among(Storage& storage, const SqlTerms& others, const Condition* list) {
  std::vector<int64_t> rowids;
  if (list == nullptr) {
    append_rowids(storage, others, rowids);
  } else {
    const int64_t most = sqlite3_limit(storage.db(), SQLITE_LIMIT_VARIABLE_NUMBER, -1);
    const size_t piece = std::max<int64_t>(most - std::ssize(others.arguments), 1);
    const std::span values(list->values);
    for (size_t start = 0; start < values.size(); start += piece) {
      SqlTerms terms = others;
      terms.add(*list, values.subspan(start, std::min(piece, values.size() - start)));
      append_rowids(storage, terms, rowids);
    }
  }
  if (!std::ranges::is_sorted(rowids)) std::ranges::sort(rowids);
  rowids.erase(std::unique(rowids.begin(), rowids.end()), rowids.end());
  return rowids;
}

}  // namespace

std::optional<Comparison> comparison_of(int operation) {
  switch (operation) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
      return Comparison::equal;
    case SQLITE_INDEX_CONSTRAINT_NE:
      return Comparison::not_equal;
    case SQLITE_INDEX_CONSTRAINT_LT:
      return Comparison::less;
    case SQLITE_INDEX_CONSTRAINT_LE:
      return Comparison::less_or_equal;
    case SQLITE_INDEX_CONSTRAINT_GT:
      return Comparison::greater;
    case SQLITE_INDEX_CONSTRAINT_GE:
      return Comparison::greater_or_equal;
    case SQLITE_INDEX_CONSTRAINT_IS:
    case SQLITE_INDEX_CONSTRAINT_ISNULL:  // whose value is NULL
      return Comparison::is;
    case SQLITE_INDEX_CONSTRAINT_ISNOT:
    case SQLITE_INDEX_CONSTRAINT_ISNOTNULL:
      return Comparison::is_not;
    case SQLITE_INDEX_CONSTRAINT_LIKE:
      return Comparison::like;
    case SQLITE_INDEX_CONSTRAINT_GLOB:
      return Comparison::glob;
    case SQLITE_INDEX_CONSTRAINT_REGEXP:
      return Comparison::regexp;
    default:
      return std::nullopt;
  }
}

Condition Condition::copy() const {
  Condition copied{column, comparison, collation, {}};
  for (const OwnedValue& value : values) copied.values.push_back(copy_of(value.get()));
  return copied;
}

void SqlTerms::add(const Condition& condition, std::span<const OwnedValue> values) {
  sql += text(" AND value", numbered(condition.column->number), " COLLATE ",
              in_quotes(condition.collation), " ",
              kOperators[static_cast<int>(condition.comparison)], " (");
  for (const OwnedValue& value : values) {
    sql += &value == values.data() ? "?" : ",?";
    arguments.emplace_back(value.get());
  }
  sql += ')';
}

std::vector<int64_t> select_rowids(Storage& storage, std::span<const Condition> conditions) {
  SqlTerms others;
  std::vector<const Condition*> lists;
  for (const Condition& condition : conditions) {
    if (condition.comparison == Comparison::in) {
      lists.push_back(&condition);
    } else {
      others.add(condition, condition.values);
    }
  }
  std::vector<int64_t> rowids = select_among(storage, others, lists.empty() ? nullptr : lists[0]);
  for (size_t i = 1; i < lists.size(); ++i) {
    const std::vector<int64_t> also = select_among(storage, others, lists[i]);
    std::erase_if(rowids, [&](int64_t rowid) { return !std::ranges::binary_search(also, rowid); });
  }
  return rowids;
}

}  // namespace gpuann::sqlite
