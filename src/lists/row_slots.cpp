#include "src/lists/row_slots.hpp"

#include <algorithm>
#include <bit>

namespace gpuann {
namespace {

constexpr uint64_t bit_of(uint32_t slot) { return uint64_t{1} << (slot % kPageRows); }

// Clears the bits from `end` on.
void cut_bits(std::vector<uint64_t>& words, uint32_t end) noexcept {
  while (words.size() > ceil_div(end, uint32_t{kPageRows})) words.pop_back();
  if (words.size() > end / kPageRows) words.back() &= bit_of(end) - 1;
}

}  // namespace

RowSlots::RowSlots(int32_t lists, MemoryMeter& meter)
    : charge_(meter, lists * sizeof(List)), pages_(meter), lists_(lists) {}

uint64_t RowSlots::estimate_bytes(int32_t lists, int64_t rows) {
  const int64_t pages = ceil_div(rows, kPageRows);
  return lists * sizeof(List) + pages * kBitsBytes + BlockPool<Page>::estimate_bytes(pages);
}

uint32_t RowSlots::next_first_copy(Place from, uint32_t skipped) const {
  const std::vector<uint64_t>& firsts = lists_[from.list].firsts;
  uint32_t page = from.slot / kPageRows;
  uint64_t word = firsts[page] & -bit_of(from.slot);
  for (uint32_t here = std::popcount(word); here <= skipped; here = std::popcount(word)) {
    skipped -= here;
    word = firsts[++page];
  }
  for (; skipped > 0; --skipped) word &= word - 1;
  return page * kPageRows + std::countr_zero(word);
}

bool RowSlots::is_first_copy(Place place) const {
  const std::vector<uint64_t>& firsts = lists_[place.list].firsts;
  return place.slot / kPageRows < firsts.size() &&
         (firsts[place.slot / kPageRows] & bit_of(place.slot)) != 0;
}

inline uint32_t RowSlots::take() {
  if (written_ % kPageRows == 0) {
    if (table_.size() == table_.capacity()) table_.reserve(2 * table_.size() + 1);
    charge_.grow(kBitsBytes, [&] { table_.push_back(pages_.take()); });
  }
  return written_++;
}

void RowSlots::assign(std::span<const Place> places, std::span<uint32_t> slots) {
  constexpr size_t kPrefetchRows = 16;
  const size_t last = slots.size() - 1;
  for (size_t i = 0; i < slots.size(); ++i) {
    __builtin_prefetch(&lists_[places[2 * std::min(i + 2 * kPrefetchRows, last)].list]);
    const List& coming = lists_[places[2 * std::min(i + kPrefetchRows, last)].list];
    if (!coming.firsts.empty()) __builtin_prefetch(&coming.firsts.back());

    const Place first = places[2 * i];
    slots[i] = take();
    entry(slots[i]) = {first, places[2 * i + 1]};
    List& list = lists_[first.list];
    if (list.firsts.size() <= first.slot / kPageRows)
      list.firsts.resize(first.slot / kPageRows + 1);
    list.firsts[first.slot / kPageRows] |= bit_of(first.slot);
    ++list.kept_firsts;
  }
}

void RowSlots::mark_deleted(uint32_t slot) {
  deleted_.push_back(slot);
  --lists_[entry(slot)[0].list].kept_firsts;
}

// A move goes to a lower slot, so the bits reach as far as they need to.
void RowSlots::apply(uint32_t slot, const Move& move) noexcept {
  const bool first = entry(slot)[0].list == move.list;
  entry(slot)[first ? 0 : 1].slot = move.to;
  std::vector<uint64_t>& firsts = lists_[move.list].firsts;
  if (move.to / kPageRows >= firsts.size()) return;
  uint64_t& word = firsts[move.to / kPageRows];
  word = first ? word | bit_of(move.to) : word & ~bit_of(move.to);
}

void RowSlots::end_at(uint32_t end) noexcept {
  written_ = committed_ = end;
  for (; table_.size() > ceil_div(end, uint32_t{kPageRows}); table_.pop_back()) {
    pages_.give_back(table_.back());
    charge_.shrink(kBitsBytes);
  }
  deleted_ = std::vector<uint32_t>();
}

void RowSlots::settle(uint32_t list, uint32_t rows, bool committed) noexcept {
  List& own = lists_[list];
  own.kept_firsts = own.committed_firsts = committed ? own.kept_firsts : own.committed_firsts;
  cut_bits(own.firsts, rows);
}

}  // namespace gpuann
