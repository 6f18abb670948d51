#include "plugins/sqlite/query/table_plan.hpp"

#include "plugins/sqlite/query/plan.hpp"
#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {
namespace {

std::optional<Term> classify(Role role, int operation) {
  if (role == Role::scalar && comparison_of(operation)) return Term::condition;
  const auto bound = [role](Term of_rowid, Term of_distance) -> std::optional<Term> {
    if (role == Role::rowid) return of_rowid;
    if (role == Role::distance) return of_distance;
    if (role == Role::k) refuse("k takes only =, as in k = 10");
    return std::nullopt;
  };
  switch (operation) {
    case SQLITE_INDEX_CONSTRAINT_LIMIT:
      return Term::limit;
    case SQLITE_INDEX_CONSTRAINT_OFFSET:
      return Term::offset;
    case SQLITE_INDEX_CONSTRAINT_GT:
      return bound(Term::rowid_from, Term::distance_above);
    case SQLITE_INDEX_CONSTRAINT_GE:
      return bound(Term::rowid_from, Term::distance_from);
    case SQLITE_INDEX_CONSTRAINT_LT:
    case SQLITE_INDEX_CONSTRAINT_LE:
      return bound(Term::rowid_to, Term::distance_to);
    case SQLITE_INDEX_CONSTRAINT_MATCH:
      if (role != Role::vector) refuse("MATCH needs the vector column on its left");
      return Term::queries;
    case SQLITE_INDEX_CONSTRAINT_EQ:
      if (role == Role::rowid) return Term::rowid_equal;
      if (role == Role::k) return Term::k;
      if (role == Role::probes) return Term::probes;
      if (role == Role::rerank) return Term::rerank;
      if (role == Role::recall) return Term::recall;
      if (role == Role::distance) return Term::reveal;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

// Absent if the rows cannot come in the order that the query asks for. Rowids are unique, so no key
// after them matters.
std::optional<RowidOrder> read_order(const sqlite3_index_info& info, const Definition& table,
                                     bool is_search) {
  std::span keys(info.aOrderBy, info.nOrderBy);
  if (is_search && !keys.empty()) {
    if (table.column_at(keys[0].iColumn).role != Role::distance || keys[0].desc != 0) return {};
    keys = keys.subspan(1);
  }
  if (keys.empty()) return RowidOrder::any;
  if (table.column_at(keys[0].iColumn).role != Role::rowid) return {};
  return keys[0].desc != 0 ? RowidOrder::descending : RowidOrder::ascending;
}

// The column of a constraint that is a Term::condition, or else null.
const ScalarColumn* condition_at(const sqlite3_index_info& info, const Definition& table, int i) {
  const auto [role, number] = table.column_at(info.aConstraint[i].iColumn);
  const bool is_condition = role == Role::scalar && comparison_of(info.aConstraint[i].op);
  return is_condition ? &table.scalars[number] : nullptr;
}

// A plan that leaves a join's term to SQLite costs no more than one that takes it, so a join that
// SQLite is free to order searches once.
void take_search_conditions(Planner& planner, sqlite3_index_info& info, const Definition& table) {
  constexpr int kMostLists = 32;  // of any later IN, SQLite would search for each value in turn
  for (int i = 0; i < info.nConstraint; ++i) {
    const ScalarColumn* column = condition_at(info, table, i);
    if (column == nullptr) continue;
    if (i >= kMostLists && info.aConstraint[i].op == SQLITE_INDEX_CONSTRAINT_EQ) {
      refuse("a search takes = and IN only among the first ", kMostLists,
             " terms on its own columns");
    }
    const bool is_list = sqlite3_vtab_in(&info, i, -1) != 0;
    if (info.aConstraint[i].usable != 0) {
      planner.take_condition(i, *column, is_list);
    } else if (is_list) {
      planner.give_up();
    }
  }
}

int matched_column(const sqlite3_index_info& info, const Definition& table) {
  for (const auto& constraint : std::span(info.aConstraint, info.nConstraint)) {
    if (constraint.op == SQLITE_INDEX_CONSTRAINT_MATCH)
      return table.column_at(constraint.iColumn).number;
  }
  return 0;
}

// SQLite offers a LIMIT even if it will sort the rows itself, or drop some of them. The plan takes
// only one that counts the rows which the cursor gives.
void plan_search(Planner& planner, sqlite3_index_info& info, const Definition& table,
                 std::optional<RowidOrder> order) {
  if (planner.count(Term::queries) > 1) refuse("a search takes one MATCH; see gpuann_search");
  planner.take_search();
  take_search_conditions(planner, info, table);
  for (const Term term : {Term::distance_above, Term::distance_from, Term::distance_to}) {
    planner.take_hints(term);
  }
  const bool drops_none = planner.has_only({Term::queries, Term::probes, Term::rerank, Term::recall,
                                            Term::rowid_in, Term::rowid_equal, Term::condition,
                                            Term::distance_to, Term::limit, Term::offset});
  if (drops_none && order == RowidOrder::any && planner.take_hint(Term::limit)) {
    planner.take_hint(Term::offset);
  }
}

// Gives the rows that are left, of so many. SQLite scans once for each value of an IN, which pays
// only where the column has an index.
int64_t take_scan_conditions(Planner& planner, sqlite3_index_info& info, const Definition& table,
                             int64_t rows) {
  constexpr int64_t kRowsPerValue = 256;
  for (int i = 0; i < info.nConstraint; ++i) {
    const ScalarColumn* column = condition_at(info, table, i);
    if (column == nullptr || info.aConstraint[i].usable == 0) continue;
    if (!column->is_indexed && sqlite3_vtab_in(&info, i, -1) != 0) continue;
    planner.take_condition(i, *column, false);
    if (!column->is_indexed || info.aConstraint[i].op != SQLITE_INDEX_CONSTRAINT_EQ ||
        !same_name(sqlite3_vtab_collation(&info, i), "BINARY")) {
      continue;
    }
    rows = std::min(rows, column == table.key() ? 1 : kRowsPerValue);
  }
  return rows;
}

// The planner needs only the order of the costs.
void plan_scan(Planner& planner, sqlite3_index_info& info, const Definition& table) {
  constexpr int64_t kManyRows = 1 << 20;
  constexpr double kCostOfRow = 10;
  int64_t rows = 1;
  if (planner.count(Term::reveal) != 0) {
    planner.take_argument(Term::reveal);
  } else if (planner.take_hint(Term::rowid_equal)) {
    // An UPDATE then skips its temporary table, in which the new vector would lose its subtype.
    info.idxFlags = SQLITE_INDEX_SCAN_UNIQUE;
  } else if (!planner.take_hint(Term::rowid_in)) {
    rows = kManyRows;
    if (planner.take_hint(Term::rowid_from)) rows /= 4;
    if (planner.take_hint(Term::rowid_to)) rows /= 4;
    rows = take_scan_conditions(planner, info, table, rows);
  }
  planner.take_hint(Term::k);  // to refuse it, if SQLite does choose this plan
  info.estimatedRows = rows;
  info.estimatedCost = kCostOfRow * static_cast<double>(rows);
}

}  // namespace

int plan_query(sqlite3_vtab& table, const Definition& definition, sqlite3_index_info& info) {
  const auto classify_at = [&definition](int position, int operation) {
    return classify(definition.column_at(position).role, operation);
  };
  return Planner::plan(table, info, classify_at, [&](Planner& planner) {
    const bool is_search = planner.count(Term::queries) != 0;
    const std::optional<RowidOrder> order = read_order(info, definition, is_search);
    if (is_search) {
      plan_search(planner, info, definition, order);
    } else {
      plan_scan(planner, info, definition);
    }
    info.orderByConsumed = order && info.nOrderBy != 0;
    info.idxNum = plan_number(matched_column(info, definition), order.value_or(RowidOrder::any));
  });
}

}  // namespace gpuann::sqlite
