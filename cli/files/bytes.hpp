// Whole files in memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gpuann::cli {

// Read-only bytes, and whatever keeps them alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

template <class T>
Bytes bytes_of(const std::shared_ptr<std::vector<T>>& values) {
  return {{reinterpret_cast<const char*>(values->data()), values->size() * sizeof(T)}, values};
}

// Sees the first mebibyte of a long stream, and may fail so that the rest is not read.
using Preview = std::function<void(std::string_view start)>;

// Gathers input of unknown length. `read(to)` gives up to kPieceBytes, and 0 at the end.
constexpr size_t kPieceBytes = size_t{1} << 20;
Bytes gather(const Preview& preview, const std::function<size_t(char* to)>& read);

// Maps a regular file, and reads anything else, such as a pipe, to its end. "-" is standard input.
Bytes read_file(const std::string& path, const Preview& preview);

bool looks_gzipped(std::string_view bytes);

// Memory grows with the data that is really there, not with the size that the file claims.
Bytes gunzip(std::string_view bytes, const Preview& preview);

// Fails if `path` cannot be written, so that it is found out before any long work.
void check_writable(const std::string& path);

// A failure leaves the old file as it was.
void replace_file(const std::string& path, std::string_view contents);

}  // namespace gpuann::cli
