// What the host knows of the attributes of a store's rows, which themselves lie on the GPU.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cuda/filter/value_ranges.hpp"
#include "src/backend/attribute_pages.hpp"
#include "src/base/random.hpp"

namespace gpuann::cuda {

// Those of some rows that were written, drawn evenly (Vitter's reservoir sampling). Later writes
// displace them at the rate at which rows are replaced. Removals do not, so it only guides a plan.
class ValueSample {
 public:
  static constexpr size_t kRows = 1024;

  explicit ValueSample(size_t attributes)
      : each_(attributes), values_(kRows * each_), nulls_(each_ != 0 ? kRows : 0) {}

  // The store `held` so many rows before these.
  void offer(const Attributes& rows, uint64_t held) noexcept {
    for (size_t row = 0; row < rows.nulls.size(); ++row) {
      offered_ = std::max(offered_, held);
      const uint64_t at = filled_ < kRows ? filled_++ : random_.next() % ++offered_;
      if (at >= kRows) continue;
      std::copy_n(rows.of(row), each_, &values_[at * each_]);
      nulls_[at] = rows.nulls[row];
    }
  }

  // A change is complete.
  void settle() noexcept { offered_ = kRows; }

  // How many of kRows pass.
  size_t passing(const PredicateTable& table, uint32_t predicate) const {
    size_t count = 0;
    for (size_t row = 0; row < filled_; ++row)
      count += table.passes(predicate, nulls_[row],
                            [&](int32_t attribute) { return values_[row * each_ + attribute]; })
                   ? 1
                   : 0;
    return count;
  }

 private:
  size_t each_;
  std::vector<int64_t> values_;
  std::vector<uint8_t> nulls_;
  size_t filled_ = 0;
  uint64_t offered_ = kRows;
  Random random_{1};
};

struct KnownValues {
  KnownValues(const Model& model, const StoreOptions& options, MemoryMeter& host)
      : sample(options.attributes) {
    if (options.attributes != 0) first.emplace(model.lists(), model.copies(), 1, host);
  }

  void note(const Attributes& written, uint64_t rows_held) noexcept {
    ranges.widen(written);
    sample.offer(written, rows_held);
  }

  ValueRanges ranges;
  ValueSample sample;
  std::optional<AttributePages> first;  // attribute 0, if there is one
};

}  // namespace gpuann::cuda
