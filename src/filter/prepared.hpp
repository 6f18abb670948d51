// Searching one state of a table through a filter.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "src/base/sync/lazy.hpp"
#include "src/filter/marks.hpp"

namespace gpuann {

class Filter;

// Thread-safe. It may outlive the table, but may be used only while that stays as it was.
class PreparedFilter {
 public:
  PreparedFilter(const Filter& filter, const Table& table)
      : context_(table.context().shared_from_this()), filter_(filter), table_(table) {}

  // `raise_probes` is for probes that are a default, which was chosen for no filter.
  void search(Search search, bool raise_probes, Call& call);

 private:
  const Table* exact_copy(const Marks& marks, Call& call);
  Marks make_marks(const Call& call) const;
  bool is_selective(int64_t allowed, int32_t probes) const;
  std::vector<std::unique_ptr<Mask>> make_masks(const Marks& marks, Call& call) const;

  std::shared_ptr<Context> context_;  // first, since its devices must outlive the rest
  const Filter& filter_;
  const Table& table_;
  Lazy<Marks> marks_;
  Lazy<std::vector<std::unique_ptr<Mask>>> masks_;  // [device]
  Lazy<std::unique_ptr<Table>> copy_;               // flat, of the allowed rows
};

}  // namespace gpuann
