// One bit for each copy of each row in the inverted lists, by its place: what a filter comes down
// to.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// Bits are set first, and then counted. After the lists change, it must follow before it is read.
class RowBitmap {
 public:
  explicit RowBitmap(const InvertedLists& invlists);

  void set(Location row, bool allowed) {
    for (int32_t copy = 0; copy < copies_; ++copy) {
      const Place place = invlists_.list_ids(row.shard).place_of(row.place(), copy);
      const uint64_t bit = uint64_t{1} << (place.slot % kPageRows);
      uint64_t& word = word_of(row.shard, place);
      word = allowed ? word | bit : word & ~bit;
    }
  }

  void allow_all();

  // allows(id) gives 1 or 0.
  template <class Allows>
  void allow_by_id(const Call& call, const Allows& allows) {
    fill_pages([&](int32_t shard, Place first, uint32_t rows) {
      call.checkpoint();
      const int64_t* ids = invlists_.list_ids(shard).page_ids(first);
      uint64_t word = 0;
      for (uint32_t i = 0; i < rows; ++i) word |= uint64_t{allows(ids[i])} << i;
      return word;
    });
  }

  void count();

  struct Followed {
    std::vector<uint32_t> lists;  // that changed, ascending
    bool same_rows = true;        // no allowed row has come, gone or moved
  };

  // Takes on all the changes since it was counted, or last followed. A failure leaves it unusable.
  Followed follow(std::span<const ChangedSlots> changes,
                  const std::function<bool(int64_t id)>& allows, const Call& call);

  int64_t allowed() const { return allowed_copies_ / copies_; }
  AllowedRows of_shard(int32_t shard) const;
  std::vector<Location> locations() const;

  // The fewest probes that reach k allowed rows, or all there are, whichever lists they fall on.
  int32_t probes_to_reach(int64_t k) const;

 private:
  struct Shard {
    std::vector<uint32_t> first_words;
    std::vector<uint64_t> words;

    uint32_t pages(uint32_t list) const { return first_words[list + 1] - first_words[list]; }
  };

  void lay_out(int32_t number);
  bool cut_to_size(int32_t number, uint32_t list);
  uint32_t count_list(uint32_t list);

  uint64_t& word_of(int32_t number, Place at) {
    Shard& shard = shards_[number];
    return shard.words[shard.first_words[at.list] + at.slot / kPageRows];
  }

  // word(shard, first, rows) gives the bits of the page that starts at `first`.
  template <class Word>
  void fill_pages(const Word& word) {
    for (int32_t shard = 0; shard < invlists_.shards(); ++shard) {
      for (uint32_t list = 0; list < counts_.size(); ++list) {
        const uint32_t rows = invlists_.list_ids(shard).rows(list);
        for (Place at{list, 0}; at.slot < rows; at.slot += kPageRows) {
          word_of(shard, at) = word(shard, at, std::min<uint32_t>(kPageRows, rows - at.slot));
        }
      }
    }
  }

  const InvertedLists& invlists_;
  int32_t copies_;  // of each row
  Charge charge_;
  std::vector<Shard> shards_;
  std::vector<uint32_t> counts_;  // [list]
  std::vector<uint32_t> sorted_counts_;
  int64_t allowed_copies_ = 0;
};

}  // namespace gpuann
