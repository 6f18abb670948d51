// The ways in which a cursor of a table goes through rows.
#pragma once

#include "plugins/sqlite/query/plan.hpp"
#include "plugins/sqlite/table/table.hpp"

namespace gpuann::sqlite {

// In the order of their rowids.
class Scan {
 public:
  explicit Scan(Storage& storage);

  // It may pass more rows than the terms allow, which SQLite then drops.
  void start(const Arguments& arguments);
  std::optional<int64_t> next();

 private:
  Statement statement_;
  std::optional<Query> query_;
};

// Nearest first: k of them, or without k for as long as SQLite asks. That serves a LIMIT which
// SQLite does not pass on, or which counts rows after other terms have dropped some.
class Neighbours {
 public:
  Neighbours(Table& table, const Arguments& arguments);

  std::optional<Hit> next();

 private:
  void search_further();
  void exclude_found();
  void enqueue(Hit hit);

  Table& table_;
  std::vector<float> query_;
  SearchOptions options_;  // of the last round
  double least_distance_;
  double most_distance_;
  double reached_;          // the last distance that earlier rounds gave
  std::vector<Hit> found_;  // by the last round
  bool is_exhausted_ = false;
  std::vector<Hit> waiting_;
  size_t given_ = 0;       // of those waiting
  std::vector<Hit> late_;  // found after farther rows were given
};

}  // namespace gpuann::sqlite
