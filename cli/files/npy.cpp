#include "cli/files/npy.hpp"

#include <charconv>
#include <vector>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

// The magic is followed by two bytes of version, the length of the header, and the header, which
// is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (100, 8), }
constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;

// NumPy's names for the types, in the order of Scalar.
constexpr std::array<std::string_view, 11> kTypeNames = {"u1", "i1", "u2", "i2", "u4", "i4",
                                                         "u8", "i8", "f2", "f4", "f8"};

// Reads the value of one key of the header.
class Value {
 public:
  Value(std::string_view header, std::string_view key) : key_(key) {
    size_t place = header.find(text('\'', key, '\''));
    if (place == std::string_view::npos) place = header.find(text('"', key, '"'));
    if (place == std::string_view::npos) fail("the .npy header has no '", key, "'");
    rest_ = header.substr(place + key.size() + 2);
    expect(":");
  }

  bool take(std::string_view word) {
    skip_spaces();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool boolean() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  std::string_view string() {
    if (!take("'")) expect("\"");
    const size_t end = rest_.find_first_of("'\"");
    if (end == std::string_view::npos) refuse();
    return rest_.substr(0, end);
  }

  std::vector<uint64_t> tuple() {
    std::vector<uint64_t> numbers;
    expect("(");
    while (!take(")")) {
      numbers.push_back(number());
      if (take(",")) continue;
      expect(")");
      break;
    }
    return numbers;
  }

 private:
  [[noreturn]] void refuse() const { fail("the .npy header has a malformed '", key_, "'"); }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  void expect(std::string_view word) {
    if (!take(word)) refuse();
  }

  uint64_t number() {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse();
    rest_.remove_prefix(end - rest_.data());
    take("L");  // as Python 2 wrote it
    return value;
  }

  std::string_view key_;
  std::string_view rest_;
};

std::string_view find_header(std::string_view bytes) {
  if (!is_npy(bytes)) fail("the file does not start as .npy files do");
  if (bytes.size() < kLengthOffset + sizeof(uint32_t)) fail("the file is cut short in its header");
  const int version = load<uint8_t>(bytes.data() + kMagic.size());
  if (version < 1 || version > 3) fail(".npy version ", version, " is not known; 1 to 3 are");

  const char* field = bytes.data() + kLengthOffset;
  const size_t length = version == 1 ? load<uint16_t>(field) : load<uint32_t>(field);
  const size_t start = kLengthOffset + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  if (length > bytes.size() - start) fail("the file is cut short in its header");
  return bytes.substr(start, length);
}

void read_type(Value descr, Layout& layout) {
  if (descr.take("[")) fail("the array has named fields; save a plain matrix of numbers");
  const std::string_view type = descr.string();
  layout.big_endian = type.starts_with('>');
  std::string_view name = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (name == "b1") name = "u1";  // booleans are bytes of 0 and 1

  const auto* known = std::find(kTypeNames.begin(), kTypeNames.end(), name);
  if (known == kTypeNames.end()) {
    fail("the array's dtype is '", type.substr(0, 20),
         "'; it must be float16, float32, float64 or an integer",
         name == "O" ? ": save numpy.stack(array)" : "");
  }
  layout.scalar = static_cast<Scalar>(known - kTypeNames.begin());
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Layout parse_npy(std::string_view bytes) {
  const std::string_view header = find_header(bytes);
  Layout layout;
  layout.offset = header.data() + header.size() - bytes.data();
  read_type(Value(header, "descr"), layout);
  layout = shaped(layout, Value(header, "shape").tuple());
  if (Value(header, "fortran_order").boolean()) {
    layout.row_stride = scalar_bytes(layout.scalar);
    layout.column_stride = layout.rows * layout.row_stride;
  }
  return layout;
}

size_t npy_dimensions(std::string_view bytes) {
  return Value(find_header(bytes), "shape").tuple().size();
}

std::string npy_header(Scalar scalar, uint64_t rows, uint64_t columns) {
  constexpr size_t kDataOffset = 128;  // a multiple of 64, with room for the longest shape
  constexpr size_t kLength = kDataOffset - kLengthOffset - sizeof(uint16_t);
  std::string header = text(kMagic, '\1', '\0', static_cast<char>(kLength), '\0', "{'descr': '<",
                            kTypeNames[static_cast<size_t>(scalar)],
                            "', 'fortran_order': False, 'shape': (", rows, ", ", columns, "), }");
  header.resize(kDataOffset - 1, ' ');
  return header + '\n';
}

}  // namespace gpuann::cli
