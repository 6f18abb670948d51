#include "src/index/id_map.hpp"

#include <algorithm>

namespace gpuann {
namespace {

constexpr uint32_t kNoSlot = UINT32_MAX;
constexpr Location kVacant{0, 0, kNoSlot};
constexpr size_t kPrefetchIds = 16;

// The window may span this many ids for each one in the map. It then takes about as much memory as
// the hash table would.
constexpr uint64_t kSparsestWindow = 4;

bool is_taken(const Location* entry) { return entry != nullptr && entry->slot != kNoSlot; }

}  // namespace

void IdMap::reserve(int64_t count, int64_t least, int64_t largest) {
  const int64_t final_size = std::max(planned_size_, size_ + count);
  if (size_ == 0) {
    window_.clear();
    window_start_ = std::max<int64_t>(0, least - (final_size - count));  // the rest may lie below
  }
  const uint64_t span = offset_of(largest) + 1;
  if (span > kSparsestWindow * final_size) {
    scattered_.make_room(final_size - size_);
  } else if (span > window_.size() * kChunkIds) {
    window_.resize(ceil_div(span, kChunkIds));
  }
}

inline Location* IdMap::window_entry(int64_t id) const {
  const uint64_t chunk = offset_of(id) / kChunkIds;
  if (chunk >= window_.size() || !window_[chunk]) return nullptr;
  return &(*window_[chunk])[offset_of(id) % kChunkIds];
}

inline Location* IdMap::open_window_entry(int64_t id) {
  const uint64_t chunk = offset_of(id) / kChunkIds;
  if (chunk < window_.size() && !window_[chunk]) {
    window_[chunk] = std::make_unique_for_overwrite<Chunk>();
    window_[chunk]->fill(kVacant);
  }
  return window_entry(id);
}

size_t IdMap::insert(std::span<const int64_t> ids, uint32_t shard, std::span<const Place> places) {
  for (size_t i = 0; i < ids.size(); ++i) {
    const int64_t coming = ids[std::min(i + kPrefetchIds, ids.size() - 1)];
    if (const Location* entry = window_entry(coming)) __builtin_prefetch(entry);
    scattered_.prefetch(coming);

    const Location location{shard, places[i].list, places[i].slot};
    if (Location* entry = open_window_entry(ids[i])) {
      if (is_taken(entry) || scattered_.find(ids[i]) != nullptr) return i;
      *entry = location;
    } else if (!scattered_.insert(ids[i], location)) {
      return i;
    }
    ++size_;
  }
  return ids.size();
}

const Location* IdMap::find(int64_t id) const {
  const Location* entry = window_entry(id);
  return is_taken(entry) ? entry : scattered_.find(id);
}

void IdMap::erase(int64_t id) {
  if (Location* entry = window_entry(id); is_taken(entry)) {
    *entry = kVacant;
  } else {
    scattered_.erase(id);
  }
  --size_;
}

size_t IdMap::bytes() const {
  const size_t chunks = window_.size() - std::count(window_.begin(), window_.end(), nullptr);
  return chunks * sizeof(Chunk) + window_.capacity() * sizeof(window_[0]) + scattered_.bytes();
}

}  // namespace gpuann
