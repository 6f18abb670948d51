#include "src/index/attributes.hpp"

#include <algorithm>
#include <bit>
#include <variant>

#include "src/base/error.hpp"
#include "src/base/id_table.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

// Calls visit(attribute) for each bit.
template <class Visit>
void for_each_attribute(uint32_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

HostAttributes attributes_at(const InvertedLists& invlists, std::span<const Location> rows,
                             Call& call) {
  HostAttributes held(std::ssize(rows), invlists.attributes());
  read_rows(invlists, rows, {.count = std::ssize(rows), .values = held.values, .nulls = held.nulls},
            call);
  return held;
}

}  // namespace

HostAttributes download_attributes(Context& context, const AttributeInput& input, int64_t rows,
                                   int32_t attributes, Call& call) {
  HostAttributes own(rows, attributes);
  if (input.values == nullptr || rows == 0) return own;
  context.download(own.values.data(), input.values, std::span(own.values).size_bytes(), call);
  if (input.nulls == nullptr) {
    std::ranges::fill(own.nulls, 0);
    return own;
  }
  context.download(own.nulls.data(), input.nulls, own.nulls.size(), call);
  for (int64_t row = 0; row < rows; ++row) {
    if (own.nulls[row] > attribute_bits(attributes)) {
      refuse("nulls is ", own.nulls[row], " for row ", row, ", but the index has only ", attributes,
             " attributes");
    }
    for_each_attribute(own.nulls[row],
                       [&](int attribute) { own.values[row * attributes + attribute] = 0; });
  }
  return own;
}

void check_saved_attributes(const Attributes& saved, std::span<const int64_t> ids,
                            int32_t attributes) {
  for (size_t row = 0; row < saved.nulls.size(); ++row) {
    for_each_attribute(saved.nulls[row], [&](int attribute) {
      if (attribute < attributes && saved.values[row * attributes + attribute] == 0) return;
      fail(GPUANN_CORRUPT_DATA, "the row with id ", ids[row], " has attribute ", attribute,
           " null, but ", attribute < attributes ? "has a value for it" : "the index lacks that");
    });
  }
}

FoundRows::FoundRows(const InvertedLists* invlists, std::span<const int64_t> wanted) : ids(wanted) {
  for (int64_t i = 0; invlists != nullptr && i < std::ssize(ids); ++i) {
    const Location* location = invlists->find(ids[i]);
    if (location == nullptr) continue;
    locations.push_back(*location);
    positions.push_back(i);
  }
}

void FoundRows::report(Context& context, uint8_t* found, Call& call) const {
  std::vector<uint8_t> present(ids.size());
  for (const int64_t position : positions) present[position] = 1;
  if (found != nullptr) return context.upload(found, present.data(), present.size(), call);
  const auto absent = std::ranges::find(present, 0);
  if (absent != present.end()) refuse("id ", ids[absent - present.begin()], " is not in the index");
}

HostAttributes read_attributes(const InvertedLists* invlists, const FoundRows& rows,
                               int32_t attributes, Call& call) {
  HostAttributes all(std::ssize(rows.ids), attributes);
  if (rows.locations.empty()) return all;
  const HostAttributes held = attributes_at(*invlists, rows.locations, call);
  for (size_t i = 0; i < rows.positions.size(); ++i) {
    std::copy_n(&held.values[i * attributes], attributes,
                &all.values[rows.positions[i] * attributes]);
    all.nulls[rows.positions[i]] = held.nulls[i];
  }
  return all;
}

AttributeChange::AttributeChange(const InvertedLists& invlists, const FoundRows& found,
                                 const Attributes& given, uint8_t which, Call& call) {
  IdTable<std::monostate> seen;
  std::vector<int64_t> positions;
  for (int64_t i = std::ssize(found.positions) - 1; i >= 0; --i) {
    call.checkpoint();
    if (!seen.insert(found.ids[found.positions[i]], {})) continue;
    rows.push_back(found.locations[i]);
    positions.push_back(found.positions[i]);
  }
  const int32_t width = invlists.attributes();
  attributes = which == attribute_bits(width) ? HostAttributes(std::ssize(rows), width)
                                              : attributes_at(invlists, rows, call);
  for (size_t row = 0; row < rows.size(); ++row) {
    for_each_attribute(which, [&](int attribute) {
      attributes.values[row * width + attribute] = given.values[positions[row] * width + attribute];
    });
    attributes.nulls[row] =
        (attributes.nulls[row] & ~which) | (given.nulls[positions[row]] & which);
  }
}

}  // namespace gpuann
