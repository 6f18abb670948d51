// Where the row with each id is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/id_table.hpp"

namespace gpuann {

struct Location {
  uint32_t shard : 8;
  uint32_t list : 24;
  uint32_t slot;
};

// Ids are most often close to consecutive, though not always in order. Those are looked up directly
// in a window, at 8 bytes each and with no rehashing. The rest go to a hash table.
class IdMap {
 public:
  // Tells of the size that the map will reach. A small part of many consecutive ids, in another
  // order, would otherwise look scattered.
  void plan_for(int64_t size) { planned_size_ = size; }

  // Makes room for `count` more ids from `least` up. `largest` is of the old and the new together.
  void reserve(int64_t count, int64_t least, int64_t largest);

  // Stops at the first id that is there already. Returns how many it inserted.
  size_t insert(std::span<const int64_t> ids, uint32_t shard, std::span<const Place> places);

  const Location* find(int64_t id) const;

  // The id must be there.
  void erase(int64_t id);

  int64_t size() const { return size_; }
  size_t bytes() const;

 private:
  static constexpr uint64_t kChunkIds = 1024;
  using Chunk = std::array<Location, kChunkIds>;

  // Ids below the window wrap around, to far past its end.
  uint64_t offset_of(int64_t id) const { return static_cast<uint64_t>(id - window_start_); }
  Location* window_entry(int64_t id) const;
  Location* open_window_entry(int64_t id);

  int64_t size_ = 0;
  int64_t planned_size_ = 0;
  int64_t window_start_ = 0;
  std::vector<std::unique_ptr<Chunk>> window_;  // each null until an id falls in it
  IdTable<Location> scattered_;                 // the window may since have grown over some
};

}  // namespace gpuann
