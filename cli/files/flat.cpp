#include "cli/files/flat.hpp"

#include <charconv>
#include <cstdint>
#include <utility>

#include "cli/files/npy.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

constexpr size_t kFieldBytes = 4;  // of each number in a header
constexpr std::string_view kCrop = ".crop_nb_";

template <class T>
T header_field(std::string_view bytes, size_t number, bool big_endian = false) {
  if (bytes.size() < (number + 1) * kFieldBytes) fail("the file is cut short in its header");
  return load<T>(bytes.data() + number * kFieldBytes, big_endian);
}

Layout parse_vecs(std::string_view bytes, Scalar scalar) {
  const auto columns = header_field<int32_t>(bytes, 0);
  if (columns < 1) fail("row 0 claims ", columns, " components");
  Layout layout{.scalar = scalar,
                .prefixed_rows = true,
                .columns = static_cast<uint64_t>(columns),
                .offset = kFieldBytes};
  layout.column_stride = scalar_bytes(scalar);
  layout.row_stride = kFieldBytes + layout.columns * layout.column_stride;
  return layout;
}

// A crop that was made by `head` still has the header of the whole set.
Layout parse_bin(std::string_view bytes, Scalar scalar, std::string_view name) {
  uint64_t cropped = UINT64_MAX;
  if (const size_t stem = without_crop(name).size(); stem < name.size()) {
    std::from_chars(name.data() + stem + kCrop.size(), name.data() + name.size(), cropped);
  }
  return packed({.scalar = scalar,
                 .rows = std::min<uint64_t>(header_field<uint32_t>(bytes, 0), cropped),
                 .columns = header_field<uint32_t>(bytes, 1),
                 .offset = 2 * kFieldBytes});
}

// IDX, the format of MNIST, starts with two zero bytes, a type and the number of axes.
std::optional<Scalar> idx_scalar(std::string_view bytes) {
  constexpr std::string_view kCodes = "\x08\x09\x0b\x0c\x0d\x0e";
  constexpr std::array kScalars = {Scalar::u8,  Scalar::i8,  Scalar::i16,
                                   Scalar::i32, Scalar::f32, Scalar::f64};
  if (bytes.size() < kFieldBytes || !bytes.starts_with({"\0\0", 2}) || bytes[3] == 0) return {};
  const size_t place = kCodes.find(bytes[2]);
  if (place == std::string_view::npos) return {};
  return kScalars[place];
}

// The first axis counts the rows, and the others are flattened.
Layout parse_idx(std::string_view bytes) {
  const std::optional<Scalar> scalar = idx_scalar(bytes);
  if (!scalar) fail("the file does not start as IDX files do");
  const size_t axes = load<uint8_t>(bytes.data() + 3);
  const auto length = [&](size_t axis) { return header_field<uint32_t>(bytes, 1 + axis, true); };
  Layout layout{.scalar = *scalar, .big_endian = true, .rows = length(0), .columns = 1};
  for (size_t axis = 1; axis < axes; ++axis) {
    layout.columns = saturating_product(layout.columns, length(axis));
  }
  layout.offset = (1 + axes) * kFieldBytes;
  return packed(layout);
}

void check_row_prefixes(const Layout& layout, std::string_view bytes) {
  for (size_t start = 0; start + kFieldBytes <= bytes.size(); start += layout.row_stride) {
    const auto claimed = load<int32_t>(bytes.data() + start);
    if (std::cmp_equal(claimed, layout.columns)) continue;
    fail("row ", start / layout.row_stride, " has ", claimed, " components, but row 0 has ",
         layout.columns);
  }
  if (bytes.size() % layout.row_stride != 0) {
    fail("the file is cut short in row ", layout.rows, ", which should have ", layout.columns,
         " components");
  }
}

}  // namespace

bool is_idx(std::string_view start) { return idx_scalar(start).has_value(); }

std::string_view without_crop(std::string_view name) {
  const size_t place = name.rfind(kCrop);
  return name.find('/', place) == std::string_view::npos ? name.substr(0, place) : name;
}

Layout parse_header(std::string_view start, const Format& format, const Source& source) {
  if (format.family == Family::vecs) return parse_vecs(start, format.scalar);
  if (format.family == Family::bin) return parse_bin(start, format.scalar, source.path);
  return format.family == Family::idx ? parse_idx(start) : parse_npy(start);
}

Layout parse_flat(std::string_view bytes, const Format& format, const Source& source,
                  const ShapeCheck& check) {
  Layout layout = parse_header(bytes, format, source);
  const uint64_t present = bytes.size() - layout.offset;
  // The ground truth of big-ann-benchmarks has a float after its ids for each of them.
  const bool has_distances = format.word == "ibin" && holds_ids(source.role) &&
                             present == saturating_product(element_bytes(layout), 2);
  if (layout.prefixed_rows) {
    layout.rows = bytes.size() / layout.row_stride;
  } else if (!has_distances) {
    check_size(layout, present);
  }
  check(layout.rows, layout.columns);
  if (layout.prefixed_rows) check_row_prefixes(layout, bytes);  // which reads the whole file
  return layout;
}

}  // namespace gpuann::cli
