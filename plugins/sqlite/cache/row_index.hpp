// One vector column of a table in memory, whose rows are known by their rowids.
#pragma once

#include <span>
#include <vector>

#include "plugins/sqlite/storage/conditions.hpp"
#include "plugins/sqlite/storage/vector_storage.hpp"

namespace gpuann::sqlite {

struct RowFilter {
  // Drops the rows that are not among these, which ascend. It must not yet deny any.
  void allow_only(std::vector<int64_t> allowed);

  bool allows = false;  // or else denies
  std::vector<int64_t> rowids;
};

struct SearchOptions {
  int64_t k = 0;
  int32_t probes = 0;     // as in gpuann_search_options
  int32_t rerank = 0;     // likewise
  double recall = 0;      // likewise
  bool is_exact = false;  // misses no row, whatever the three above say
  RowFilter filter;
  std::vector<Condition> conditions;  // that the column's attributes can test
};

struct Hit {
  int64_t query;
  int64_t rowid;
  double distance;  // as SQL shows it
};

class RowIndex {
 public:
  virtual ~RowIndex() = default;

  // Loads every row. The context must outlive the index.
  static std::unique_ptr<RowIndex> load(VectorStorage& storage, const Context& context);

  // Makes these distinct rows as they are in the storage, present or not. If it fails, discard the
  // index.
  virtual void reload(VectorStorage& storage, std::span<const int64_t> rowids) = 0;

  // Whether it holds so much of rows that are gone that it should be loaded anew.
  virtual bool is_bloated() const { return false; }

  // The hits of each query in turn, best first: k of them, if there are that many rows. The queries
  // lie end to end, in the form of the column's blobs.
  virtual std::vector<Hit> search(Bytes queries, const SearchOptions& options,
                                  const gpuann_call_options* call_options) const = 0;

  virtual IndexFacts facts() const = 0;
};

}  // namespace gpuann::sqlite
