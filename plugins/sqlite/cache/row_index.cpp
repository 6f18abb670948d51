#include "plugins/sqlite/cache/row_index.hpp"

#include <algorithm>

#include "plugins/sqlite/cache/library_index.hpp"
#include "plugins/sqlite/cache/scan_index.hpp"

namespace gpuann::sqlite {

void RowFilter::allow_only(std::vector<int64_t> allowed) {
  if (allows) {
    std::erase_if(allowed, [this](int64_t id) { return !std::ranges::binary_search(rowids, id); });
  }
  allows = true;
  rowids = std::move(allowed);
}

std::unique_ptr<RowIndex> RowIndex::load(VectorStorage& storage, const Context& context) {
  if (storage.column().is_scanned()) return std::make_unique<ScanIndex>(storage);
  return std::make_unique<LibraryIndex>(storage, context);
}

}  // namespace gpuann::sqlite
