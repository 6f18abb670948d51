// A vector column of bits, or one under L1, which the library lacks: every search is an exact scan.
#pragma once

#include <unordered_map>

#include "plugins/sqlite/cache/row_index.hpp"

namespace gpuann::sqlite {

class ScanIndex : public RowIndex {
 public:
  explicit ScanIndex(VectorStorage& storage);

  void reload(VectorStorage& storage, std::span<const int64_t> rowids) override;
  std::vector<Hit> search(Bytes queries, const SearchOptions& options,
                          const gpuann_call_options* call_options) const override;
  IndexFacts facts() const override;

 private:
  void put(const StoredRow& row);
  void remove(int64_t rowid);
  Bytes vector_at(size_t slot) const;
  std::vector<size_t> slots_that_pass(const RowFilter& filter) const;

  VectorColumn column_;
  Blob vectors_;                               // by slot, with no gaps
  std::vector<int64_t> rowids_;                // likewise
  std::unordered_map<int64_t, size_t> slots_;  // by rowid
};

}  // namespace gpuann::sqlite
