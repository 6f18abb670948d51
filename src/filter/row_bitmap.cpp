#include "src/filter/row_bitmap.hpp"

#include <bit>
#include <numeric>

namespace gpuann {

RowBitmap::RowBitmap(const InvertedLists& invlists)
    : invlists_(invlists),
      copies_(invlists.model()->copies()),
      charge_(invlists.context().host_meter()),
      shards_(invlists.shards()) {
  const size_t lists = invlists.model()->lists();
  charge_.grow((lists + 1) * (sizeof(int64_t) + (1 + shards_.size()) * sizeof(uint32_t)));
  counts_.resize(lists);
  for (int32_t number = 0; number < invlists.shards(); ++number) {
    Shard& shard = shards_[number];
    shard.first_words.resize(lists + 1);
    for (uint32_t list = 0; list < lists; ++list) {
      const uint32_t pages = ceil_div(invlists.list_ids(number).rows(list), uint32_t{kPageRows});
      shard.first_words[list + 1] = shard.first_words[list] + pages;
    }
    charge_.grow(shard.first_words.back() * sizeof(uint64_t));
    shard.words.resize(shard.first_words.back());
  }
}

void RowBitmap::allow_all() {
  fill_pages([](int32_t, Place, uint32_t rows) { return ~uint64_t{0} >> (kPageRows - rows); });
}

void RowBitmap::count() {
  fewest_rows_.assign(1, 0);
  for (size_t list = 0; list < counts_.size(); ++list) {
    int64_t rows = 0;
    for (const Shard& shard : shards_) {
      for (uint32_t i = shard.first_words[list]; i < shard.first_words[list + 1]; ++i) {
        if (shard.words[i] != 0) rows += std::popcount(shard.words[i]);
      }
    }
    counts_[list] = static_cast<uint32_t>(std::min<int64_t>(rows, UINT32_MAX));
    if (rows > 0) fewest_rows_.push_back(rows);
  }
  std::ranges::sort(fewest_rows_);
  std::partial_sum(fewest_rows_.begin(), fewest_rows_.end(), fewest_rows_.begin());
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
  const auto enough =
      std::ranges::upper_bound(fewest_rows_, (std::min(k, allowed()) - 1) * copies_);
  return static_cast<int32_t>(enough - fewest_rows_.begin());
}

}  // namespace gpuann
