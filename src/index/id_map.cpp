#include "src/index/id_map.hpp"

#include <utility>

namespace gpuann {
namespace {

constexpr uint32_t kNoSlot = UINT32_MAX;
constexpr Location kVacant{0, 0, kNoSlot};

// The window may span this many ids for each one in the map. It then takes about as much memory as
// the hash table would.
constexpr uint64_t kSparsestWindow = 4;

bool is_taken(const Location* entry) { return entry != nullptr && entry->slot != kNoSlot; }

}  // namespace

void IdMap::expect(int64_t count, int64_t least, int64_t largest) {
  if (size_ == 0) window_start_ = least;
  const uint64_t span = offset_of(largest) + 1;
  window_limit_ = span <= kSparsestWindow * static_cast<uint64_t>(size_ + count) ? span : 0;
}

Location* IdMap::window_entry(int64_t id) const {
  const uint64_t offset = offset_of(id);
  if (offset / kChunkIds >= window_.size()) return nullptr;
  return &(*window_[offset / kChunkIds])[offset % kChunkIds];
}

void IdMap::widen_window(int64_t id) {
  while (window_entry(id) == nullptr) {
    auto chunk = std::make_unique_for_overwrite<Chunk>();
    chunk->fill(kVacant);
    window_.push_back(std::move(chunk));
  }
}

const Location* IdMap::find(int64_t id) const {
  const Location* entry = window_entry(id);
  return is_taken(entry) ? entry : scattered_.find(id);
}

bool IdMap::insert(int64_t id, Location location) {
  if (offset_of(id) < window_limit_) widen_window(id);
  if (Location* entry = window_entry(id)) {
    if (is_taken(entry) || scattered_.find(id) != nullptr) return false;
    *entry = location;
  } else if (!scattered_.insert(id, location)) {
    return false;
  }
  ++size_;
  return true;
}

void IdMap::erase(int64_t id) {
  if (Location* entry = window_entry(id); is_taken(entry)) {
    *entry = kVacant;
  } else {
    scattered_.erase(id);
  }
  --size_;
}

void IdMap::prefetch(int64_t id) const {
  __builtin_prefetch(window_entry(id));
  scattered_.prefetch(id);
}

size_t IdMap::bytes() const {
  return window_.size() * sizeof(Chunk) + window_.capacity() * sizeof(window_[0]) +
         scattered_.bytes();
}

}  // namespace gpuann
