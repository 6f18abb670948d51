// Where the row with each id is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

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
  // Prepares for `count` more ids from `least` up. `largest` is of the old and the new together.
  void expect(int64_t count, int64_t least, int64_t largest);

  const Location* find(int64_t id) const;

  // Returns false, and keeps the old location, if the id is there already.
  bool insert(int64_t id, Location location);

  // The id must be there.
  void erase(int64_t id);

  void prefetch(int64_t id) const;

  int64_t size() const { return size_; }
  size_t bytes() const;

 private:
  static constexpr uint64_t kChunkIds = 1024;
  using Chunk = std::array<Location, kChunkIds>;

  // Ids below the window wrap around, to far past its end.
  uint64_t offset_of(int64_t id) const { return static_cast<uint64_t>(id - window_start_); }
  Location* window_entry(int64_t id) const;
  void widen_window(int64_t id);

  int64_t size_ = 0;
  int64_t window_start_ = 0;
  uint64_t window_limit_ = 0;  // it may grow to span this many ids
  std::vector<std::unique_ptr<Chunk>> window_;
  IdTable<Location> scattered_;  // the window may since have grown past some of these
};

}  // namespace gpuann
