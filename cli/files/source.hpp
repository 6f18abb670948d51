// A file to be read, with all that the command line says about it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace gpuann::cli {

enum class Role : uint8_t { base, queries, row_ids, truth };

constexpr bool holds_ids(Role role) { return role == Role::row_ids || role == Role::truth; }

// Fails if the caller cannot take a matrix of this shape. It is asked before the elements are read,
// and may be asked again: `rows` is too few while only the end of a stream can tell them.
using ShapeCheck = std::function<void(uint64_t rows, uint64_t columns)>;
inline void any_shape(uint64_t, uint64_t) {}

struct Source {
  Role role = Role::base;
  std::string flags = "--";  // how its flags start, for messages: "--truth-" has --truth-format
  std::string path = {};     // "-" is standard input; empty if the file was not given
  std::string format = {};
  std::string usual_format = {};  // for a file whose name and contents tell none
  std::string column = {};        // or array, or field
  int32_t header = 0;             // a switch: whether a first row of numbers names the columns
  int32_t decimal = 0;            // '.' or ',', if it was given

  std::string name() const { return path == "-" ? "standard input" : path; }
};

}  // namespace gpuann::cli
