// The ways in which a cursor of a table goes through rows.
//
// An index finds most of the n nearest rows, and so it serves only where n is known: from k, or
// from a LIMIT that counts the cursor's own rows. Elsewhere SQLite reads on for as long as it
// likes, as it does under a join. A row that the index missed would then have to come late or
// never, so such a stream is in exact order. It is found in rounds, each of which passes over every
// row that has yet to be given, and most queries end within the first.
#pragma once

#include "plugins/sqlite/query/plan.hpp"
#include "plugins/sqlite/table/table.hpp"

namespace gpuann::sqlite {

// In the order of their rowids.
class Scan {
 public:
  explicit Scan(Storage& storage) : storage_(storage) {}

  // It may pass more rows than the terms allow, which SQLite then drops.
  void start(const Arguments& arguments);
  std::optional<int64_t> next();

 private:
  Storage& storage_;
  std::pair<RowidOrder, std::string> shape_;  // of the statement: its order and its terms
  std::optional<Statement> statement_;
  std::optional<Query> query_;
};

// Nearest first: k of them, or without k for as long as SQLite asks. As in sqlite-vec, k counts
// within each partition that an IN names.
class Neighbours {
 public:
  Neighbours(Table& table, const Arguments& arguments);

  std::optional<Hit> next();

 private:
  // What the distances of a round depend on.
  struct Version {
    int64_t generation;
    int64_t stamp;
  };

  Neighbours(Table& table, const Arguments& arguments, std::vector<Condition> conditions);

  void search_partitions(const Arguments& arguments, std::vector<Condition>& conditions,
                         Condition& list);
  void search_index_for_k();
  void search_index_for_limit(int64_t limit);
  void search_exactly();
  int64_t next_round_size() const;
  bool could_find_passed_rows();
  void exclude_found();
  void queue_found();

  Table& table_;
  int column_;
  Blob query_;
  SearchOptions options_;  // of the last round
  RowidOrder order_;
  double least_distance_;
  double most_distance_;
  int64_t most_rows_ = INT64_MAX;  // that are still to be given

  std::vector<Hit> found_;          // by the last round
  std::optional<Version> version_;  // of the table in the last round, if that was exact
  bool is_exhausted_ = false;
  double reached_;  // the last distance that was given

  std::vector<Hit> queue_;
  size_t ready_ = 0;  // of the queue; the next round may have rows to put among the rest
  size_t given_ = 0;  // of those ready
};

}  // namespace gpuann::sqlite
