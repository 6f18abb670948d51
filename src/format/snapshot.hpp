// An index as a file holds it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "src/index/view.hpp"
#include "src/table/reading.hpp"

namespace gpuann {

enum class Saved : uint8_t { everything, no_rows };

// The index cannot change while this lives. Rows are numbered as in RowOrder.
class Snapshot {
 public:
  Snapshot(const Index& index, Saved saved, const Call& call)
      : view_(index, call, Reading::lengthy) {
    if (saved == Saved::everything && view_.rows() > 0) order_.emplace(*view_.table());
  }

  int32_t dimension() const { return view_.dimension(); }
  const Settings& settings() const { return view_.settings(); }

  // Before training it is null if there are no rows, and otherwise flat.
  std::shared_ptr<const Model> model() const {
    return view_.trained() || order_ ? view_.table()->model() : nullptr;
  }

  int64_t rows() const { return order_ ? view_.rows() : 0; }
  int64_t list_start(int32_t list) const { return order_ ? order_->list_start(list) : 0; }
  int64_t list_rows(int32_t list) const { return list_start(list + 1) - list_start(list); }

  // Copies out the rows numbered from `first`, any number of them. It reports no progress.
  void read(int64_t first, const RowBuffers& out, Call& call) const {
    if (!order_) return;
    std::vector<Location> locations;
    order_->locate({first, out.count}, locations);
    read_rows(*view_.table(), locations, out, call);
  }

 private:
  View view_;
  std::optional<RowOrder> order_;  // if there are rows
};

}  // namespace gpuann
