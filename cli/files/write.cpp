#include "cli/files/write.hpp"

#include <filesystem>
#include <utility>
#include <vector>

#include "cli/files/bytes.hpp"
#include "cli/files/formats.hpp"
#include "cli/files/npy.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

void check_name(const std::string& path, Scalar scalar, std::string_view extensions) {
  const Format* format = named_format(path);
  if (has_extension(path, ".npy") || (format && format->scalar == scalar)) return;
  fail(path, ": the name must end in ", extensions);
}

template <class T>
void append(std::string& contents, std::span<const T> values) {
  contents.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void append_size(std::string& contents, uint64_t size) {
  if (!std::in_range<uint32_t>(size)) fail("this format cannot count to ", size, "; use .npy");
  const auto field = static_cast<uint32_t>(size);
  append(contents, std::span(&field, 1));
}

template <class T>
std::string encode(std::string_view name, Scalar scalar, std::span<const T> values,
                   size_t columns) {
  const size_t rows = values.size() / columns;
  const Format* format = named_format(name);
  std::string contents;
  if (!format) {
    contents = npy_header(scalar, rows, columns);
  } else if (format->family == Family::bin) {
    append_size(contents, rows);
    append_size(contents, columns);
  }
  for (size_t row = 0; row < rows; ++row) {
    if (format && format->family == Family::vecs) append_size(contents, columns);
    append(contents, values.subspan(row * columns, columns));
  }
  return contents;
}

std::string encode_ids(std::string_view name, std::span<const int64_t> ids, size_t columns) {
  if (!named_format(name)) return encode(name, Scalar::i64, ids, columns);
  for (const int64_t id : ids) {
    if (!std::in_range<int32_t>(id)) fail("id ", id, " does not fit in 32 bits; use .npy");
  }
  const std::vector<int32_t> narrow(ids.begin(), ids.end());
  return encode(name, Scalar::i32, std::span(narrow), columns);
}

std::filesystem::path resolved(std::string_view path) {
  if (path == "-") path = "/dev/stdin";
  std::error_code unresolved;  // such as a pipe; whoever opens the path reports a real fault
  const auto full = std::filesystem::weakly_canonical(std::filesystem::absolute(path), unresolved);
  return unresolved ? path : full;
}

}  // namespace

void check_output(const std::string& path, Paths others) {
  concerning(path, [&] {
    check_writable(path);
    for (const std::string_view other : others) {
      if (other.empty() || resolved(other) != resolved(path)) continue;
      fail("writing it would overwrite ", other, ", which this command also uses");
    }
  });
}

void check_ids_output(const std::string& path, Paths others) {
  check_name(path, Scalar::i32, ".npy, .ivecs or .ibin");
  check_output(path, others);
}

void check_distances_output(const std::string& path, Paths others) {
  check_name(path, Scalar::f32, ".npy, .fvecs or .fbin");
  check_output(path, others);
}

void write_ids(const std::string& path, std::span<const int64_t> ids, int64_t columns) {
  concerning(path, [&] { replace_file(path, encode_ids(path, ids, columns)); });
}

void write_distances(const std::string& path, std::span<const float> distances, int64_t columns) {
  concerning(path, [&] { replace_file(path, encode(path, Scalar::f32, distances, columns)); });
}

}  // namespace gpuann::cli
