// One bit for each row of a table, by its place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "src/table/table.hpp"

namespace gpuann {

// Rows are marked first, then counted, and then only read.
class Marks {
 public:
  explicit Marks(const Table& table);

  void set(Location at, bool allowed) {
    const uint64_t bit = uint64_t{1} << (at.slot % kPageRows);
    uint64_t& word = word_of(at);
    word = allowed ? word | bit : word & ~bit;
  }

  void allow_all(const Table& table);

  // allows(id) gives 1 or 0.
  template <class Allows>
  void allow_by_id(const Table& table, const Call& call, const Allows& allows) {
    fill_pages(table, [&](Location first, uint32_t rows) {
      call.checkpoint();
      const int64_t* ids = table.roster(first.shard).page_ids(first.place());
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

  // word(first, rows) gives the marks of the page that starts at `first`.
  template <class Word>
  void fill_pages(const Table& table, const Word& word) {
    for (uint32_t shard = 0; shard < shards_.size(); ++shard) {
      for (uint32_t list = 0; list < counts_.size(); ++list) {
        const uint32_t rows = table.roster(static_cast<int32_t>(shard)).rows(list);
        for (Location at{shard, list, 0}; at.slot < rows; at.slot += kPageRows) {
          word_of(at) = word(at, std::min<uint32_t>(kPageRows, rows - at.slot));
        }
      }
    }
  }

  Charge charge_;
  std::vector<Shard> shards_;
  std::vector<uint32_t> counts_;      // [list]
  std::vector<int64_t> fewest_rows_;  // [n]: allowed in the n lists that have the fewest, but some
};

}  // namespace gpuann
