// One bit for each row of the inverted lists, by its place: what a filter comes down to.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// Bits are set first, then counted, and then only read.
class RowBitmap {
 public:
  explicit RowBitmap(const InvertedLists& invlists);

  void set(Location at, bool allowed) {
    const uint64_t bit = uint64_t{1} << (at.slot % kPageRows);
    uint64_t& word = word_of(at);
    word = allowed ? word | bit : word & ~bit;
  }

  void allow_all(const InvertedLists& invlists);

  // allows(id) gives 1 or 0.
  template <class Allows>
  void allow_by_id(const InvertedLists& invlists, const Call& call, const Allows& allows) {
    fill_pages(invlists, [&](Location first, uint32_t rows) {
      call.checkpoint();
      const int64_t* ids = invlists.list_ids(first.shard).page_ids(first.place());
      uint64_t word = 0;
      for (uint32_t i = 0; i < rows; ++i) word |= uint64_t{allows(ids[i])} << i;
      return word;
    });
  }

  void count();

  int64_t allowed() const { return fewest_rows_.back(); }
  AllowedRows of_shard(int32_t shard) const;
  std::vector<Location> locations() const;

  // The fewest probes that reach k allowed rows, or all there are, whichever lists they fall on.
  int32_t probes_to_reach(int64_t k) const;

 private:
  struct Shard {
    std::vector<uint32_t> first_words;
    std::vector<uint64_t> words;
  };

  uint64_t& word_of(Location at) {
    Shard& shard = shards_[at.shard];
    return shard.words[shard.first_words[at.list] + at.slot / kPageRows];
  }

  // word(first, rows) gives the bits of the page that starts at `first`.
  template <class Word>
  void fill_pages(const InvertedLists& invlists, const Word& word) {
    for (uint32_t shard = 0; shard < shards_.size(); ++shard) {
      for (uint32_t list = 0; list < counts_.size(); ++list) {
        const uint32_t rows = invlists.list_ids(static_cast<int32_t>(shard)).rows(list);
        for (Location at{shard, list, 0}; at.slot < rows; at.slot += kPageRows) {
          word_of(at) = word(at, std::min<uint32_t>(kPageRows, rows - at.slot));
        }
      }
    }
  }

  Charge charge_;
  std::vector<Shard> shards_;
  std::vector<uint32_t> counts_;      // [list]
  std::vector<int64_t> fewest_rows_;  // [n]: allowed rows in the n shortest non-empty lists
};

}  // namespace gpuann
