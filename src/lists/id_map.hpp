// Where the row with each id is: Faiss's direct map.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

#include "src/backend/backend.hpp"
#include "src/base/block_pool.hpp"
#include "src/base/id_table.hpp"
#include "src/base/memory_meter.hpp"

namespace gpuann {

// A row, as the ListIds of its shard knows it.
struct Location {
  uint32_t shard : 8;
  uint32_t list : 24;
  uint32_t slot;

  Place place() const { return {list, slot}; }
};

// Ids are most often close to consecutive, though not always in order. Those are looked up directly
// in a window, at 8 bytes each and with no rehashing. The rest go to a hash table. As old ids give
// way to higher ones the window slides after them, so memory follows the ids that are there.
class IdMap {
 public:
  explicit IdMap(MemoryMeter& meter) : charge_(meter), chunks_(meter) {}

  // Tells of the size that the map will reach. A small part of many consecutive ids, in another
  // order, would otherwise look scattered.
  void plan_for(int64_t size) { planned_size_ = size; }

  // Makes room for `count` more ids, from `least` to `largest`.
  void reserve(int64_t count, int64_t least, int64_t largest);

  // Inserts the ids, at these places of a shard, as far as the first that is there already. Gives
  // how many went in.
  size_t insert(std::span<const int64_t> ids, uint32_t shard, std::span<const Place> places);

  // Null for an absent id, a negative one included.
  const Location* find(int64_t id) const;
  Location* find(int64_t id) { return const_cast<Location*>(std::as_const(*this).find(id)); }

  void prefetch(int64_t id) const;

  // The id must be there.
  void erase(int64_t id) noexcept;

  // Erases the ids in the window for whose locations should_erase() holds, unless they are so few,
  // `expected`, that looking each up is quicker than this pass. Those of the hash table stay.
  template <class ShouldErase>
  void sweep_window(int64_t expected, const ShouldErase& should_erase) noexcept {
    constexpr size_t kEntriesPerLookUp = 32;
    if (expected * kEntriesPerLookUp < window_.size() * kChunkIds) return;
    for (Chunk*& chunk : window_) {
      if (chunk == nullptr) continue;
      for (Location& entry : chunk->entries) {
        if (!is_taken(entry) || !should_erase(entry)) continue;
        entry = kVacant;
        --chunk->used;
        --size_;
      }
      if (chunk->used == 0) drop(chunk);
    }
  }

  int64_t size() const { return size_; }

  // Gives back the room of a hash table that is mostly empty, if there is memory to move it.
  void trim() noexcept;

  size_t bytes() const { return charge_.bytes() + chunks_.bytes(); }
  static uint64_t estimate_bytes(int64_t consecutive_ids) {
    return BlockPool<Chunk>::estimate_bytes(consecutive_ids / kChunkIds + 2);
  }

 private:
  static constexpr uint64_t kChunkIds = 1024;
  static constexpr Location kVacant{0, 0, UINT32_MAX};

  static bool is_taken(const Location& entry) { return entry.slot != kVacant.slot; }

  struct Chunk {
    uint64_t used;
    std::array<Location, kChunkIds> entries;
  };

  // Ids below the window wrap around, to far past its end.
  uint64_t offset_of(int64_t id) const {
    return static_cast<uint64_t>(id) - static_cast<uint64_t>(window_start_);
  }
  Chunk* chunk_of(int64_t id) const;
  Chunk* make_chunk_for(int64_t id);
  void slide_window(int64_t most_chunks);
  void drop(Chunk*& chunk) noexcept;
  void make_scattered_room(size_t more);
  void rehash(size_t capacity);

  Charge charge_;  // of the hash table
  BlockPool<Chunk> chunks_;
  int64_t size_ = 0;
  int64_t planned_size_ = 0;
  int64_t window_start_ = 0;
  std::deque<Chunk*> window_;    // each null while no id is in it
  IdTable<Location> scattered_;  // the window may since have grown over some
};

}  // namespace gpuann
