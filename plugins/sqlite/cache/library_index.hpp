// A vector column's rows in an index of the library.
#pragma once

#include "plugins/sqlite/cache/attributes.hpp"
#include "plugins/sqlite/cache/row_index.hpp"
#include "plugins/sqlite/cache/rowid_map.hpp"
#include "plugins/sqlite/storage/code_origin.hpp"

namespace gpuann::sqlite {

class LibraryIndex : public RowIndex {
 public:
  LibraryIndex(VectorStorage& storage, const Context& context);

  void reload(VectorStorage& storage, std::span<const int64_t> rowids) override;
  bool is_bloated() const override { return attributes_.is_bloated(facts_.info.rows); }
  std::vector<Hit> search(Bytes queries, const SearchOptions& options,
                          const gpuann_call_options* call_options) const override;
  IndexFacts facts() const override;

 private:
  class Loader;

  Filter make_filter(const RowFilter& filter) const;

  const Context& context_;
  Element element_;
  Index index_;
  IndexFacts facts_;
  CodeOrigin origin_;
  RowidMap ids_;
  Attributes attributes_;
};

}  // namespace gpuann::sqlite
