// The caller's attributes: checking them, changing them alone, and reading them back.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/lists/attributes.hpp"
#include "src/lists/inverted_lists.hpp"

namespace gpuann {

// The caller's buffers, in host or GPU memory. With no values, every attribute is null.
struct AttributeInput {
  const int64_t* values = nullptr;
  const uint8_t* nulls = nullptr;  // may be null
};

// Checks those of `rows` rows, and zeroes the values that are null.
HostAttributes download_attributes(Context& context, const AttributeInput& input, int64_t rows,
                                   int32_t attributes, Call& call);

// Throws GPUANN_CORRUPT_DATA unless that could have given these.
void check_saved_attributes(const Attributes& saved, std::span<const int64_t> ids,
                            int32_t attributes);

// The rows that have some ids.
struct FoundRows {
  // `invlists` may be null.
  FoundRows(const InvertedLists* invlists, std::span<const int64_t> ids);

  // Sets the caller's `found`, or if that is null refuses an absent id.
  void report(Context& context, uint8_t* found, Call& call) const;

  std::span<const int64_t> ids;
  std::vector<Location> locations;
  std::vector<int64_t> positions;  // of each among the ids
};

// One for each id, and null where it is absent.
HostAttributes read_attributes(const InvertedLists* invlists, const FoundRows& rows,
                               int32_t attributes, Call& call);

// For Transaction::set_attributes().
struct AttributeChange {
  // `given` has one for each id. Attributes that have no bit in `which` stay as they are.
  AttributeChange(const InvertedLists& invlists, const FoundRows& found, const Attributes& given,
                  uint8_t which, Call& call);

  std::vector<Location> rows;
  HostAttributes attributes;
};

}  // namespace gpuann
