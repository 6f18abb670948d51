// gpuann_search(table, queries, k, schema, probes, rerank, recall, column): many queries in one
// batch.
#include <algorithm>
#include <array>

#include "plugins/sqlite/query/modules.hpp"
#include "plugins/sqlite/query/plan.hpp"
#include "plugins/sqlite/table/open_table.hpp"
#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

// Settings of one kind of index come last, where those of another can follow them.
constexpr const char* kDeclaration =
    "CREATE TABLE x(query INTEGER, rowid INTEGER, distance REAL, table_name HIDDEN, "
    "queries HIDDEN, k HIDDEN, schema_name HIDDEN, probes HIDDEN, rerank HIDDEN, gpuann_recall "
    "HIDDEN, gpuann_column HIDDEN)";

enum : int { kQueryColumn, kRowidColumn, kDistanceColumn, kFirstArgumentColumn };

constexpr std::array kArguments = {Term::table,  Term::queries, Term::k,      Term::schema,
                                   Term::probes, Term::rerank,  Term::recall, Term::column};

// Queries go to the library in pieces with about this many hits, which bounds their memory.
constexpr int64_t kPieceHits = 1 << 20;

struct SearchFunction : sqlite3_vtab {
  sqlite3* db;
};

std::optional<Term> classify(int column, int operation) {
  if (operation != SQLITE_INDEX_CONSTRAINT_EQ) return std::nullopt;
  if (column == kRowidColumn) return Term::rowid_equal;
  if (column >= kFirstArgumentColumn) return kArguments.at(column - kFirstArgumentColumn);
  return std::nullopt;
}

int plan_batch(sqlite3_vtab* function, sqlite3_index_info* info) {
  return Planner::plan(*function, *info, classify, [info](Planner& planner) {
    planner.take_argument(Term::table);
    planner.take_argument(Term::schema);
    planner.take_argument(Term::column);
    planner.take_search();
    // SQLite also asks about each side of an OR, without the arguments.
    if (planner.count(Term::queries) == 0) info->estimatedCost = 1e30;
  });
}

class Batch {
 public:
  Batch(sqlite3* db, const Arguments& arguments)
      : table_(db, arguments[Term::table], arguments[Term::schema]),
        column_(table_.vector_column(arguments[Term::column])),
        queries_(read_queries(arguments[Term::queries], table_->definition().vectors[column_])),
        options_(arguments.search_options()) {
    if (!is_given(arguments[Term::column]) && table_->definition().vectors.size() > 1) {
      refuse("the table has several vector columns; choose one, with gpuann_column = '...'");
    }
  }

  std::optional<Hit> next() {
    while (given_ == hits_.size()) {
      if (!search_piece()) return std::nullopt;
    }
    return hits_[given_++];
  }

 private:
  bool search_piece() {
    const int64_t bytes = table_->definition().vectors[column_].bytes();
    const int64_t left = std::ssize(queries_) / bytes - searched_;
    if (left == 0 || options_.k == 0) return false;
    const int64_t count = std::clamp<int64_t>(kPieceHits / options_.k, 1, left);
    hits_ = table_->search(column_, std::span(queries_).subspan(searched_ * bytes, count * bytes),
                           options_);
    for (Hit& hit : hits_) hit.query += searched_;
    searched_ += count;
    given_ = 0;
    return true;
  }

  OpenTable table_;
  int column_;
  Blob queries_;
  SearchOptions options_;
  int64_t searched_ = 0;   // queries
  std::vector<Hit> hits_;  // of the last piece
  size_t given_ = 0;
};

class SearchCursor : public sqlite3_vtab_cursor {
 public:
  explicit SearchCursor(sqlite3_vtab& function)
      : sqlite3_vtab_cursor{}, db_(static_cast<SearchFunction&>(function).db) {}

  void start(const Arguments& arguments) {
    if (!arguments[Term::table] || !arguments[Term::queries] || !arguments[Term::k]) {
      refuse("gpuann_search needs a table, the queries and k");
    }
    batch_ = std::make_unique<Batch>(db_, arguments);
    echoes_.remember(arguments);
    position_ = 0;
    advance();
  }

  void advance() {
    hit_ = batch_->next();
    ++position_;
  }

  bool at_end() const { return !hit_; }
  int64_t rowid() const { return position_; }

  void give(int column, sqlite3_context* result) const {
    if (!hit_) return;
    if (column == kQueryColumn) return sqlite3_result_int64(result, hit_->query);
    if (column == kRowidColumn) return sqlite3_result_int64(result, hit_->rowid);
    if (column == kDistanceColumn) return sqlite3_result_double(result, hit_->distance);
    echoes_.give(kArguments.at(column - kFirstArgumentColumn), result);
  }

 private:
  sqlite3* db_;
  std::unique_ptr<Batch> batch_;
  std::optional<Hit> hit_;
  int64_t position_ = 0;
  Echoes echoes_;
};

constexpr sqlite3_module make_search_module() {
  sqlite3_module module{};
  module.xConnect = [](sqlite3* db, void*, int, const char* const*, sqlite3_vtab** made,
                       char** message) {
    return guarded(message, [&] {
      declare_columns(db, kDeclaration);
      *made = new SearchFunction{{}, db};
    });
  };
  module.xDisconnect = [](sqlite3_vtab* function) {
    delete static_cast<SearchFunction*>(function);
    return SQLITE_OK;
  };
  module.xBestIndex = plan_batch;
  set_cursor_methods<SearchCursor>(module);
  return module;
}

constexpr sqlite3_module kSearchModule = make_search_module();

}  // namespace

const sqlite3_module& search_module() { return kSearchModule; }

}  // namespace gpuann::sqlite
