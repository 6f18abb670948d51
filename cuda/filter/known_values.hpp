// What the host knows of the attributes of a store's rows, which themselves lie on the GPU.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cuda/filter/value_ranges.hpp"
#include "cuda/pages/paged_lists.hpp"
#include "src/backend/attribute_pages.hpp"
#include "src/base/random.hpp"

namespace gpuann::cuda {

// Those of some rows, drawn evenly as they are written (Vitter's reservoir sampling). A row's entry
// is found by a hash of the place of its first copy, so it follows the row and goes with it.
class ValueSample {
 public:
  struct Count {
    size_t rows = 0;
    size_t passing = 0;
  };

  explicit ValueSample(size_t attributes)
      : entries_(attributes != 0 ? kEntries : 0), each_(attributes) {}

  // As Batch::write(), in a store that has published so many rows.
  void write(std::span<const Place> places, const Attributes& rows, uint64_t held) noexcept {
    offered_ = std::max(offered_, held);
    for (size_t row = 0; row < rows.nulls.size(); ++row) {
      const std::span copies =
          rows_of(places, {static_cast<int64_t>(row), 1}, places.size() / rows.nulls.size());
      for (const Place place : copies) drop(place);
      if (random_.next() % ++offered_ < kEntries) take(copies[0], rows, row);
    }
  }

  // As Store::prepare_attributes().
  void change(std::span<const Place> places, const Attributes& rows) noexcept {
    for (size_t row = 0; row < rows.nulls.size(); ++row) {
      const Place place = places[row * (places.size() / rows.nulls.size())];
      if (entry_for(place).is_at(place)) take(place, rows, row);
    }
  }

  void move(std::span<const Move> moves) noexcept {
    for (const Move& move : moves) {
      const Place from{move.list, move.from};
      const Place to{move.list, move.to};
      drop(to);
      if (!entry_for(from).is_at(from)) continue;
      Entry moved = std::exchange(entry_for(from), {});
      moved.place = to;
      entry_for(to) = moved;
    }
  }

  void publish() noexcept { offered_ = 0; }

  Count count(const PagedLists& lists, const PredicateTable& table, uint32_t predicate) const {
    Count count;
    for (const Entry& entry : entries_) {
      if (entry.place.slot >= lists.head(entry.place.list).rows) continue;
      ++count.rows;
      count.passing += table.passes(predicate, entry.nulls,
                                    [&](int32_t attribute) { return entry.values[attribute]; })
                           ? 1
                           : 0;
    }
    return count;
  }

 private:
  static constexpr size_t kEntries = 1024;

  struct Entry {
    bool is_at(Place other) const { return place.list == other.list && place.slot == other.slot; }

    Place place{0, UINT32_MAX};  // it is vacant if that is not published
    uint8_t nulls = 0;
    std::array<int64_t, kMaxAttributes> values{};
  };

  Entry& entry_for(Place place) {
    return entries_[scramble(uint64_t{place.list} << 32U | place.slot) % kEntries];
  }

  void drop(Place place) {
    if (entry_for(place).is_at(place)) entry_for(place) = {};
  }

  void take(Place place, const Attributes& rows, size_t row) {
    Entry& entry = entry_for(place) = {place, rows.nulls[row]};
    std::copy_n(rows.of(row), each_, entry.values.begin());
  }

  std::vector<Entry> entries_;
  size_t each_;
  uint64_t offered_ = 0;  // the rows of the store, with those that are being written
  Random random_{1};
};

struct KnownValues {
  KnownValues(const Model& model, const StoreOptions& options, MemoryMeter& host)
      : sample(options.attributes) {
    if (options.attributes != 0) first.emplace(model.lists(), model.copies(), 1, host);
  }

  // These go with the changes of a Store.
  void write(std::span<const Place> places, const Attributes& rows, uint64_t rows_held) {
    if (!first) return;
    ranges.widen(rows);
    sample.write(places, rows, rows_held);
    first->write(places, rows);
  }

  void move(std::span<const Move> moves) noexcept {
    if (!first) return;
    sample.move(moves);
    first->move(moves);
  }

  void publish(std::span<const ListState> lists) noexcept {
    if (!first) return;
    sample.publish();
    for (const ListState& state : lists) first->publish(state);
  }

  ValueRanges ranges;
  ValueSample sample;
  std::optional<AttributePages> first;  // attribute 0, if there is one
};

}  // namespace gpuann::cuda
