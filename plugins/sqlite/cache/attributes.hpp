// Scalar columns as the library's attributes, and conditions on them as its predicates.
//
// No two values of a column share an int64, so a predicate passes just the right rows. An integer
// stands for itself, and a real for its bits, rearranged to ascend with it. A text gets the next
// number of its column's dictionary, which is in no order: a range of texts becomes the set of the
// numbers within it. These numbers live and die with the index in memory, and are never stored.
#pragma once

#include <array>
#include <map>

#include "plugins/sqlite/storage/conditions.hpp"
#include "plugins/sqlite/storage/vector_storage.hpp"

namespace gpuann::sqlite {

// As gpuann_index_add_with_attributes takes them.
struct AttributeRows {
  std::vector<int64_t> values;
  std::vector<uint8_t> nulls;
};

class Attributes {
 public:
  // Whether a predicate gives the very rows that SQL would.
  static bool can_test(Storage& storage, const Condition& condition);

  void append(const Definition& table, const StoredRow& row, AttributeRows& rows);

  // It can test each of the conditions.
  Predicates make_predicate(const Context& context, std::span<const Condition> conditions) const;

  // A text stays in its dictionary after its last row has gone.
  bool is_bloated(int64_t rows) const;
  uint64_t bytes() const { return bytes_; }

 private:
  using Dictionary = std::map<std::string, int64_t, std::less<>>;
  class Builder;

  int64_t number_of(Dictionary& dictionary, std::string_view text);

  std::array<Dictionary, GPUANN_MAX_ATTRIBUTES> dictionaries_;
  uint64_t bytes_ = 0;
};

}  // namespace gpuann::sqlite
