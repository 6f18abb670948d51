#include "src/filter/row_bitmap.hpp"

#include <bit>
#include <utility>

namespace gpuann {

RowBitmap::RowBitmap(const InvertedLists& invlists)
    : invlists_(invlists),
      copies_(invlists.model()->copies()),
      charge_(invlists.context().host_meter()),
      shards_(invlists.shards()) {
  const size_t lists = invlists.model()->lists();
  charge_.grow((lists + 1) * (2 + shards_.size()) * sizeof(uint32_t));
  counts_.resize(lists);
  for (int32_t number = 0; number < invlists.shards(); ++number) {
    shards_[number].first_words.resize(lists + 1);
    lay_out(number);
  }
}

// Gives each list a word for each page that it has now, and keeps the bits of those that it had.
void RowBitmap::lay_out(int32_t number) {
  Shard& old = shards_[number];
  Shard shard{std::vector<uint32_t>(counts_.size() + 1), {}};
  for (uint32_t list = 0; list < counts_.size(); ++list) {
    const uint32_t pages = ceil_div(invlists_.list_ids(number).rows(list), uint32_t{kPageRows});
    shard.first_words[list + 1] = shard.first_words[list] + pages;
  }
  charge_.grow(shard.first_words.back() * sizeof(uint64_t));
  shard.words.resize(shard.first_words.back());
  for (uint32_t list = 0; list < counts_.size(); ++list) {
    std::copy_n(old.words.begin() + old.first_words[list],
                std::min(old.pages(list), shard.pages(list)),
                shard.words.begin() + shard.first_words[list]);
  }
  charge_.shrink(old.words.size() * sizeof(uint64_t));
  old = std::move(shard);
}

void RowBitmap::allow_all() {
  fill_pages([](int32_t, Place, uint32_t rows) { return ~uint64_t{0} >> (kPageRows - rows); });
}

// Gives the count that the list had.
uint32_t RowBitmap::count_list(uint32_t list) {
  int64_t rows = 0;
  for (const Shard& shard : shards_) {
    for (uint32_t i = shard.first_words[list]; i < shard.first_words[list + 1]; ++i) {
      if (shard.words[i] != 0) rows += std::popcount(shard.words[i]);
    }
  }
  const auto count = static_cast<uint32_t>(std::min<int64_t>(rows, UINT32_MAX));
  allowed_copies_ += int64_t{count} - counts_[list];
  return std::exchange(counts_[list], count);
}

void RowBitmap::count() {
  for (uint32_t list = 0; list < counts_.size(); ++list) count_list(list);
  sorted_counts_ = counts_;
  std::ranges::sort(sorted_counts_);
}

// Clears the bits past the list's end, and gives whether any was set.
bool RowBitmap::cut_to_size(int32_t number, uint32_t list) {
  const uint32_t rows = invlists_.list_ids(number).rows(list);
  uint64_t lost = 0;
  for (uint32_t page = rows / kPageRows; page < shards_[number].pages(list); ++page) {
    const uint64_t kept = page == rows / kPageRows ? (uint64_t{1} << (rows % kPageRows)) - 1 : 0;
    uint64_t& word = word_of(number, {list, page * kPageRows});
    lost |= word & ~kept;
    word &= kept;
  }
  return lost != 0;
}

RowBitmap::Followed RowBitmap::follow(std::span<const ChangedSlots> changes,
                                      const std::function<bool(int64_t id)>& allows,
                                      const Call& call) {
  Followed followed;
  for (const ChangedSlots& changed : changes) followed.lists.push_back(changed.list);
  std::ranges::sort(followed.lists);
  followed.lists.erase(std::unique(followed.lists.begin(), followed.lists.end()),
                       followed.lists.end());

  for (int32_t number = 0; number < invlists_.shards(); ++number) {
    bool fits = true;
    for (const uint32_t list : followed.lists) {
      if (cut_to_size(number, list)) followed.same_rows = false;
      const uint32_t rows = invlists_.list_ids(number).rows(list);
      fits = fits && shards_[number].pages(list) == ceil_div(rows, uint32_t{kPageRows});
    }
    if (!fits) lay_out(number);
  }
  for (const ChangedSlots& changed : changes) {
    const auto number = static_cast<int32_t>(changed.shard);
    const ListIds& shard_ids = invlists_.list_ids(number);
    const uint32_t end = std::min(changed.end, shard_ids.rows(changed.list));
    for (Place place{changed.list, changed.first}; place.slot < end; ++place.slot) {
      call.checkpoint();
      const uint64_t bit = uint64_t{1} << (place.slot % kPageRows);
      const bool allowed = allows(shard_ids.id_at(place));
      uint64_t& word = word_of(number, place);
      if (allowed || (word & bit) != 0) followed.same_rows = false;
      word = allowed ? word | bit : word & ~bit;
    }
  }
  constexpr size_t kMostListsToResort = 256;  // one by one
  if (followed.lists.size() > kMostListsToResort) {
    count();
    return followed;
  }
  for (const uint32_t list : followed.lists) {
    const uint32_t before = count_list(list);
    if (before == counts_[list]) continue;
    sorted_counts_.erase(std::ranges::lower_bound(sorted_counts_, before));
    sorted_counts_.insert(std::ranges::lower_bound(sorted_counts_, counts_[list]), counts_[list]);
  }
  return followed;
}

AllowedRows RowBitmap::of_shard(int32_t shard) const {
  return {counts_, shards_[shard].first_words, shards_[shard].words};
}

std::vector<Location> RowBitmap::locations() const {
  std::vector<Location> locations;
  locations.reserve(allowed());
  for (uint32_t number = 0; number < shards_.size(); ++number) {
    const Shard& shard = shards_[number];
    const ListIds& shard_ids = invlists_.list_ids(static_cast<int32_t>(number));
    for (uint32_t list = 0; list < counts_.size(); ++list) {
      for (uint32_t i = shard.first_words[list]; i < shard.first_words[list + 1]; ++i) {
        const uint32_t first_slot = (i - shard.first_words[list]) * kPageRows;
        for (uint64_t word = shard.words[i]; word != 0; word &= word - 1) {
          const Place place{list, first_slot + std::countr_zero(word)};
          if (shard_ids.is_first_copy(place)) locations.push_back(invlists_.row_at(number, place));
        }
      }
    }
  }
  return locations;
}

// At worst, the lists hold every copy of the rows before the last.
int32_t RowBitmap::probes_to_reach(int64_t k) const {
  const auto shortest = std::ranges::upper_bound(sorted_counts_, 0U);
  auto next = shortest;
  for (int64_t met = 0; met <= (std::min(k, allowed()) - 1) * copies_; ++next) met += *next;
  return static_cast<int32_t>(next - shortest);
}

}  // namespace gpuann
